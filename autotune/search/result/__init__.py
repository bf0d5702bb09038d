"""Turns a search's trials into its result: the changes and their reasons, a verdict and advice."""
