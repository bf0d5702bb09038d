"""Runs the trials that the search's policy suggests. A backend decides nothing."""
