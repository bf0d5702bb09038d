"""Read and write what autotune keeps: Optuna studies, and run, history, model and export folders."""
