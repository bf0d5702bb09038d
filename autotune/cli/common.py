"""What the commands that read a config share."""

import dataclasses
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from autotune.check.overrides import Overrides
from autotune.cli.console import write_line
from autotune.core.errors import InputError
from autotune.probe.limits import Request
from autotune.study.preflight import Source


def source_of(pipeline: Path, options: dict[str, Any]) -> Source:
    if options["checkpoint"] is not None and options["no_checkpoint"]:
        raise InputError.of("--checkpoint and --no-checkpoint contradict each other. Give one")
    checkpoint = "" if options["no_checkpoint"] else options["checkpoint"]
    overrides = Overrides(
        options["train_records"], options["eval_records"], options["label_map"], checkpoint
    )
    return Source(pipeline, options["python"], overrides)


def memory_of(options: dict[str, Any]) -> Request:
    return Request(options["host_memory"], options["gpu_memory"], options["cpu"])


def print_result(as_json: bool, document: Any, lines: Iterable[str]) -> None:
    if as_json:
        lines = [json.dumps(document, indent=1, default=dataclasses.asdict)]
    for line in lines:
        write_line(line, sys.stdout)
