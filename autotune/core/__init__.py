"""The vocabulary: candidate, trial, outcome, finding, units, errors."""
