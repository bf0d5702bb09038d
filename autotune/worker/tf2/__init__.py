"""Models on Keras, on the code behind `model_main_tf2.py`."""
