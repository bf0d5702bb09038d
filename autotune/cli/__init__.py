"""Holds the command line: one module for each command, with its flags and its printing.

A command does its work by calling `autotune.api`. The API and other slow imports are imported
inside the command's function, so that `--help` answers at once. The function returns an `ExitCode`,
or nothing if it can only succeed or raise.
"""
