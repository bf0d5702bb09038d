"""Models in graph mode, on the code behind `legacy/train.py`."""
