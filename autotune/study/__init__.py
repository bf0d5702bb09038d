"""Whole jobs: one search, one training, one check, one shrink."""
