"""The only code that imports TensorFlow. It runs in the trainer's interpreter, Python 3.7 or later."""
