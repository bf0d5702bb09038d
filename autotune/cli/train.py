"""Defines the command `autotune train`."""

from pathlib import Path
from typing import Unpack

import click

from autotune.cli import flags
from autotune.cli.exit_codes import ExitCode, run_interruptibly
from autotune.cli.output import print_result
from autotune.core.trial import Outcome
from autotune.options.keywords import TrainOptions


class _Options(TrainOptions):
    steps: int | None
    eval_every: int | None
    patience: int | None
    save_every: str
    watch_every: int


@click.command()
@click.argument("pipeline", type=flags.PATH)
@click.option(
    "--model-dir",
    type=flags.PATH,
    required=True,
    help="The folder for checkpoints. If it already has some, training resumes from the latest.",
)
@click.option("--steps", type=int, metavar="N", help="Train up to this step. [default: num_steps]")
@click.option(
    "--eval-every",
    type=int,
    metavar="STEPS",
    help="Steps between evaluations on the validation set; 0 evaluates only at the end. [default: chosen so that evaluation takes at most 10% of the time]",
)
@click.option(
    "--patience",
    type=int,
    metavar="N",
    help="Stop after N evaluations without a new best AP. Evaluations do not count during the warm-up, or while a large drop in the learning rate is still to come, because that drop often raises the AP again.",
)
@click.option(
    "--save-every",
    metavar="DURATION",
    default="10m",
    show_default=True,
    help="The longest time between checkpoints.",
)
@click.option(
    "--watch-every",
    type=int,
    default=1,
    show_default=True,
    metavar="N",
    help="Steps between checks that the loss has not diverged, in TF2. A larger number can speed up a training whose steps take only milliseconds.",
)
@flags.memory
@flags.trainer_and_files
@flags.as_json
def train(pipeline: Path, model_dir: Path, as_json: bool, **options: Unpack[_Options]) -> ExitCode:
    """Train a config, and keep its best checkpoint.

    The training runs the Object Detection API's own loop.
    """
    from autotune.api import train as api
    from autotune.cli.console import ConsoleProgress

    with ConsoleProgress() as progress:
        training, interrupted = run_interruptibly(
            lambda: api.train(pipeline, model_dir, log=progress, **options)
        )
    # Plotting is slow to import, and the first line of progress should not wait for it.
    from autotune.report.training import training_lines
    from autotune.store.model_folder import training_json

    print_result(as_json, training_json(training), training_lines(training))
    # A crashed or invalid training has already raised, so these outcomes are the evaluation's.
    if interrupted or training.outcome in (Outcome.CRASHED, Outcome.INVALID):
        return interrupted or ExitCode.FAILURE
    return ExitCode.DONE if training.outcome == Outcome.OK else ExitCode.NO_RESULT
