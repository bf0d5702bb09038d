"""Each command's flags. Its work is imported late, so that `--help` answers at once."""
