"""Runs the `autotune` command, and turns every failure into a message and an exit code."""

import importlib
import io
import json
import os
import re
import sys
import traceback
from collections.abc import Sequence

import click

from autotune.cli.exit_codes import ExitCode, of_signal
from autotune.cli.output import flush_output, write_line
from autotune.core import interrupts, spelling
from autotune.core.errors import AutotuneError, InputError
from autotune.core.finding import Finding

# Each command is a module of this package, which defines a function of the same name.
COMMANDS = (
    *("init", "check", "shrink", "estimate", "search", "report", "export", "compare"),
    *("train", "explain", "evaluate", "export_model", "predict", "nightly"),
)


@click.group(
    commands=[getattr(importlib.import_module(f"autotune.cli.{name}"), name) for name in COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="autotune")
def autotune() -> None:
    """Tune a TensorFlow Object Detection API pipeline.config for your data and this machine."""


def _print_error(message: str, findings: Sequence[Finding] = (), usage: str = "") -> None:
    write_line(usage or "\n".join(map(str, findings)) or f"error: {message}", sys.stderr)
    if "--json" in sys.argv:
        document = {"error": message, "findings": [vars(finding) for finding in findings]}
        write_line(json.dumps(document), sys.stdout)


def _non_utf8_name(error: Exception) -> str | None:
    """Return the file name that caused the error, if the cause is that it is not UTF-8.

    Python holds the bytes of such a name as surrogates, which cannot be encoded.
    """
    text = error.object if isinstance(error, UnicodeEncodeError) else ""
    found = re.search(r'[^/"\n]{0,255}[\udc80-\udcff][^/"\n]*', text)
    return found[0] if found else None


def _run_command() -> int:
    try:
        return int(autotune.main(prog_name="autotune", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show(shown := io.StringIO())
        _print_error(error.format_message(), usage=shown.getvalue().rstrip())
        return ExitCode.BAD_INPUT
    except InputError as error:
        _print_error(str(error), error.findings)
        return ExitCode.BAD_INPUT
    except interrupts.Interrupted as interrupt:
        _print_error(f"interrupted by {interrupt}")
        return of_signal(interrupt.signal_number)
    except AutotuneError as error:
        _print_error(str(error))
    except OSError as error:
        _print_error(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}")
    except Exception as error:
        if name := _non_utf8_name(error):
            _print_error(
                f"the name `{name}` is not UTF-8, so its path cannot be written into a config or a database. Rename it"
            )
            return ExitCode.BAD_INPUT
        write_line(traceback.format_exc().rstrip(), sys.stderr)
        _print_error(f"a bug in autotune: {error!r}. Please report it with the traceback above")
    return ExitCode.FAILURE


def main() -> None:
    interrupts.install_handlers()
    spelling.use_flags()
    # A notebook passes on a matplotlib backend that is installed only in its own environment.
    # Neither this process nor a trainer opens a window.
    os.environ["MPLBACKEND"] = "agg"
    code = _run_command()
    if failure := flush_output():
        write_line(f"error: {failure}", sys.stderr)
    sys.exit(code or (ExitCode.FAILURE if failure else ExitCode.DONE))
