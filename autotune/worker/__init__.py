"""The worker process, and all code that imports TensorFlow. It runs in the user's Python, 3.7 or later."""
