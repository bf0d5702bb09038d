"""Optuna storage and the versioned result file."""
