"""Records, label maps and checkpoints, read and written without TensorFlow."""
