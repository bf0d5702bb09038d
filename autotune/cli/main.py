"""The `autotune` command. Its work is imported late, so that `--help` answers at once."""

import importlib
import json
import sys
import time
import traceback
from typing import Any

import click

from autotune.cli import arguments
from autotune.cli.arguments import DURATION, PATH
from autotune.cli.exit_codes import ExitCode, of_signal
from autotune.core import interrupts
from autotune.core.errors import AutotuneError, InputError
from autotune.study import values

_STARTED = time.monotonic() - 0.1  # the interpreter's own start counts towards the budget
_UNSET_WHEN_EMPTY = ("cpu", "no_checkpoint", "keep_paths", "train_records", "eval_records")


def _run(name: str, options: dict[str, Any]) -> int:
    """A setting that was not given is None, so that it cannot override a study file's."""
    unset = {key: None for key in _UNSET_WHEN_EMPTY if key in options and not options[key]}
    return int(importlib.import_module(f"autotune.cli.{name}").run(**options | unset))


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="autotune")
def autotune() -> None:
    """Find the best pipeline.config that fits this machine, for the TensorFlow Object Detection API."""


@autotune.command()
@click.argument("pipeline", type=PATH, required=False)
@click.option("--budget", type=DURATION, help="Wall-clock time from start to exit. [default: 20m]")
@click.option("--out", type=PATH, help="The run's folder. [default: a new one in results/]")
@click.option("--study", type=PATH, metavar="FILE", help="A study file, which flags override.")
@click.option(
    "--objective",
    type=click.Choice(["accuracy", "throughput"]),
    help="Seek the most accurate config, or the fastest at your resolution and augmentation. [default: accuracy]",
)
@click.option(
    "--seed",
    type=click.IntRange(0, values.MOST_SEED),
    metavar="N",
    help="Seeds the weights and the sampler. [default: 0]",
)
@click.option(
    "--resume",
    is_flag=True,
    help="Spend what is left of the budget of --out, or of the latest run.",
)
@click.option(
    "--history",
    type=PATH,
    metavar="DIR",
    help="Start from the runs in this folder, and keep the latest confirmed config there. [default: results/NAME for a study file]",
)
@click.option(
    "--storage", metavar="URL", help="Share the search with other drivers, through postgresql://..."
)
@arguments.memory_options
@arguments.knob_options
@click.option(
    "--train-steps",
    type=click.IntRange(1, values.MOST_STEPS),
    metavar="N",
    help="The emitted config's length, in steps.",
)
@click.option(
    "--train-time", type=DURATION, help="The emitted config's length, in time on this machine."
)
@click.option("--keep-paths", is_flag=True, help="Emit paths as written, not made absolute.")
@arguments.source_options
@arguments.json_option
def search(**options: Any) -> int:
    """Tune PIPELINE with short probe trainings, and emit the best config.

    Without PIPELINE it takes ./pipeline.config, or else tunes a built-in demo.
    """
    return _run("search", {**options, "started": _STARTED})


@autotune.command()
@click.argument("pipeline", type=PATH)
@click.option(
    "--model-dir", type=PATH, required=True, help="Where checkpoints go. A used folder is resumed."
)
@click.option(
    "--steps",
    type=click.IntRange(1),
    metavar="N",
    help="Train up to this step. [default: num_steps]",
)
@click.option(
    "--watch-every",
    type=click.IntRange(1),
    default=100,
    show_default=True,
    metavar="N",
    help="Steps between looks at the loss. Lower it for a slow model.",
)
@arguments.memory_options
@arguments.source_options
@arguments.json_option
def train(**options: Any) -> int:
    """Train PIPELINE with the library's own loop, and print its held-out AP."""
    return _run("train", options)


@autotune.command()
@click.argument("pipeline", type=PATH)
@arguments.source_options
@arguments.json_option
def check(**options: Any) -> int:
    """Find the faults in PIPELINE and its files, without training."""
    return _run("check", options)


@autotune.command()
@click.argument("log")
@arguments.json_option
def explain(**options: Any) -> int:
    """Say why a training died, from its LOG (- for standard input)."""
    return _run("explain", options)


@autotune.command()
@click.argument("pipeline", type=PATH)
@click.option(
    "--out", type=PATH, required=True, help="A new folder for the copies and their config."
)
@click.option(
    "--scale",
    type=click.FloatRange(1, 1000),
    default=2.0,
    show_default=True,
    metavar="X",
    help="Keep this many times the model's input size.",
)
@click.option(
    "--drop-bad", is_flag=True, help="Leave out, and list, the boxes and images that check refuses."
)
@arguments.source_options
@arguments.json_option
def shrink(**options: Any) -> int:
    """Write smaller copies of PIPELINE's records, and a config that uses them."""
    return _run("shrink", options)


@autotune.command()
@click.argument("run_dir", type=PATH)
@arguments.storage_option
@arguments.json_option
def report(**options: Any) -> int:
    """Write all of RUN_DIR's result files again, from its storage alone."""
    return _run("report", options)


@autotune.command()
@click.argument("run_dir", type=PATH)
@click.argument("trial", type=click.IntRange(0))
@click.option("--out", type=PATH, metavar="FILE", help="A new file. [default: standard output]")
@arguments.storage_option
def export(**options: Any) -> int:
    """Give the config of the candidate in trial number TRIAL."""
    return _run("export", options)


@autotune.command()
@click.argument("run_dirs", type=PATH, nargs=-1, required=True)
@click.option(
    "--out",
    type=PATH,
    default="results/comparison",
    show_default=True,
    help="Where the table, the plot and the page go.",
)
@arguments.json_option
def compare(**options: Any) -> int:
    """Compare runs, the oldest first, and exit with 4 if the last is worse beyond noise.

    A study's history stands for its runs.
    """
    return _run("compare", options)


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
