"""`autotune explain`."""

import json
import sys

from autotune.check.explain import explain, read_lines
from autotune.cli.console import write_line
from autotune.cli.exit_codes import ExitCode
from autotune.core.errors import InputError


def run(log: str, as_json: bool) -> ExitCode:
    try:
        with open(0 if log == "-" else log, "rb") as stream:
            found = explain(read_lines(stream))
    except OSError as error:
        raise InputError.of(f"cannot be read: {error.strerror}. Check the path", log) from error
    evidence = [f"line {line.line}: {line.text}" for line in found.evidence]
    if as_json:
        lines = [
            json.dumps(
                {"cause": found.cause, "evidence": evidence, "advice": found.advice}, indent=1
            )
        ]
    else:
        lines = [f"Likely cause: {found.cause}", *(f"  {line}" for line in evidence), found.advice]
    for line in lines:
        write_line(line, sys.stdout)
    return ExitCode.DONE
