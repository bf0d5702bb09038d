"""What the commands that read a config share."""

import dataclasses
import json
import sys
from collections.abc import Iterable
from typing import Any

from autotune.cli.output import write_line


def print_result(as_json: bool, document: Any, lines: Iterable[str]) -> None:
    if as_json:
        lines = [json.dumps(document, indent=1, default=dataclasses.asdict)]
    for line in lines:
        write_line(line, sys.stdout)
