"""Start, run and resume a search.

In this package a "study" is the Optuna study that stores one search. A "study file" is a TOML file
of options, and a "history" is the folder that collects a series of nightly runs.
"""
