"""Optuna storage, the run's folder, a study's history, and their versioned formats."""
