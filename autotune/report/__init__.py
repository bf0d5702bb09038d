"""Words, tables, plots and pages, from stored results alone."""
