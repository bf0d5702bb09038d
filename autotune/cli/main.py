"""The `autotune` command. Every failure ends here, as a message and an exit code."""

import json
import sys
import traceback

import click

from autotune.cli.commands import inputs, models, reviewing, searching
from autotune.cli.exit_codes import ExitCode, of_signal
from autotune.core import interrupts
from autotune.core.errors import AutotuneError, InputError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="autotune")
def autotune() -> None:
    """Find the best pipeline.config that fits this machine, for the TensorFlow Object Detection API."""


for _group in (searching, models, inputs, reviewing):
    for _command in _group.COMMANDS:
        autotune.add_command(_command)


def _fail(message: str, error: BaseException | None = None) -> None:
    findings = error.findings if isinstance(error, InputError) else ()
    click.echo("\n".join(map(str, findings)) or f"error: {message}", err=True)
    if "--json" in sys.argv:
        click.echo(
            json.dumps({"error": message, "findings": [vars(finding) for finding in findings]})
        )


def _exit_code() -> int:
    try:
        return int(autotune.main(prog_name="autotune", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        if "--json" in sys.argv:
            click.echo(json.dumps({"error": error.format_message(), "findings": []}))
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
        traceback.print_exc()
        _fail(f"a fault in autotune: {error!r}. Please report it with the traceback above")
        return ExitCode.FAULT


def main() -> None:
    interrupts.install_handlers()
    sys.exit(_exit_code())
