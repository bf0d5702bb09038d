"""The tuning benchmark: autotune against plain Optuna and against the usual advice."""
