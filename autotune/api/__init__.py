"""Holds autotune's Python API. Each command's module checks the options and runs the job."""
