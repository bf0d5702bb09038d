"""Words, tables and plots, from stored results alone."""
