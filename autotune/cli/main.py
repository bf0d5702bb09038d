"""The `autotune` command. Every failure ends here, as a message and an exit code."""

import io
import json
import os
import re
import sys
import traceback
from collections.abc import Iterable

import click

from autotune.cli import output
from autotune.cli.commands import inputs, models, reviewing, searching
from autotune.cli.exit_codes import ExitCode, of_signal
from autotune.cli.output import write_line
from autotune.core import interrupts
from autotune.core.errors import AutotuneError, InputError
from autotune.core.finding import Finding


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="autotune")
def autotune() -> None:
    """Find the best pipeline.config that fits this machine, for the TensorFlow Object Detection API."""


for _group in (searching, models, inputs, reviewing):
    for _command in _group.COMMANDS:
        autotune.add_command(_command)


def _fail(message: str, error: BaseException | None = None) -> None:
    findings = error.findings if isinstance(error, InputError) else ()
    write_line("\n".join(map(str, findings)) or f"error: {message}", sys.stderr)
    _fail_in_json(message, findings)


def _fail_in_json(message: str, findings: Iterable[Finding] = ()) -> None:
    if "--json" in sys.argv:
        document = {"error": message, "findings": [vars(finding) for finding in findings]}
        write_line(json.dumps(document), sys.stdout)


def _name_that_is_not_utf8(error: Exception) -> str | None:
    """Python holds such a name's bytes as surrogates, which nothing that stores text takes."""
    text = error.object if isinstance(error, UnicodeEncodeError) else ""
    found = re.search(r'[^/"\n]{0,255}[\udc80-\udcff][^/"\n]*', text)
    return found[0] if found else None


def _exit_code() -> int:
    try:
        return int(autotune.main(prog_name="autotune", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show(shown := io.StringIO())
        write_line(shown.getvalue().rstrip(), sys.stderr)
        _fail_in_json(error.format_message())
        return ExitCode.BAD_INPUT
    except AutotuneError as error:
        _fail(str(error), error)
        return ExitCode.BAD_INPUT if isinstance(error, InputError) else ExitCode.FAULT
    except interrupts.Interrupted as interrupt:
        _fail(f"interrupted by {interrupt}")
        return of_signal(interrupt.signal_number)
    except OSError as error:
        _fail(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}")
        return ExitCode.FAULT
    except Exception as error:
        if name := _name_that_is_not_utf8(error):
            _fail(
                f"the name `{name}` is not UTF-8, so no config or storage can hold its path. Rename it"
            )
            return ExitCode.BAD_INPUT
        write_line(traceback.format_exc().rstrip(), sys.stderr)
        _fail(f"a fault in autotune: {error!r}. Please report it with the traceback above")
        return ExitCode.FAULT


def main() -> None:
    interrupts.install_handlers()
    # A notebook hands down a backend that only its own environment has. Neither this process nor
    # a trainer opens a window.
    os.environ["MPLBACKEND"] = "agg"
    code = _exit_code()
    if lost := output.lost():
        write_line(f"error: {lost}", sys.stderr)
    sys.exit(code or (ExitCode.FAULT if lost else ExitCode.DONE))
