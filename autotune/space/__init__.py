"""Defines the search space: the knobs (tunable settings), their values and the config to write."""
