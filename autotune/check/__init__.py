"""What is wrong with the inputs, or with a failed run's log."""
