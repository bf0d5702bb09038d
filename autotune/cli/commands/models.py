"""The commands that train a model and use it."""

from typing import Any

import click

from autotune.cli import arguments
from autotune.cli.arguments import PATH


@click.command()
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
    "--eval-every",
    type=click.IntRange(0),
    metavar="STEPS",
    help="Steps between scores on the held-out set; 0 scores only the last. [default: as often as a tenth of the time allows]",
)
@click.option(
    "--patience",
    type=click.IntRange(1),
    metavar="N",
    help="Stop after N scores without a new best. Scores before the rate has decayed do not count.",
)
@click.option(
    "--save-every",
    type=arguments.DURATION,
    default="10m",
    show_default=True,
    help="The longest time between checkpoints.",
)
@click.option(
    "--watch-every",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    metavar="N",
    help="Steps between looks at the loss. More can be faster where a step takes milliseconds.",
)
@arguments.memory_options
@arguments.source_options
@arguments.json_option
def train(**options: Any) -> int:
    """Train PIPELINE with the library's own loop, and keep its best checkpoint."""
    from autotune.cli.train import run

    return run(**options)


COMMANDS = (train,)
