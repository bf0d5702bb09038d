"""Arguments, progress and exit codes. The only code that prints."""
