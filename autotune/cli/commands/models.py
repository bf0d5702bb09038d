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
    from autotune.cli.train import run

    return run(**options)


COMMANDS = (train,)
