"""Holds the command line: one module for each command, with its flags and its printing.

A command does its work by calling `autotune.api`. It imports that, and anything else that is slow
to import, inside its function, so that `--help` answers at once. It returns an `ExitCode`, or
nothing if it can only succeed or raise.
"""
