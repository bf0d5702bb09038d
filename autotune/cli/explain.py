"""Defines the command `autotune explain`."""

import click

from autotune.cli import flags
from autotune.cli.output import print_result


@click.command()
@click.argument("log", metavar="PATH")
@flags.as_json
def explain(log: str, as_json: bool) -> None:
    """Say why a training failed, was slow or gave a poor model.

    PATH is a log (plain or gzipped), a notebook, a model folder, or - for standard input.
    """
    from autotune.api import explain as api

    found = api.explain(log)
    lines = [*(f"  {line}" for line in found.evidence), found.advice, *found.best_lines]
    if found.cause != "unknown":
        finished = ", in a run that finished" if found.finished else ""
        lines.insert(0, f"Likely cause: {found.cause}{finished}")
    keys = ("cause", "advice", "finished", "runs", "best_step", "best_ap")
    document = {key: getattr(found, key) for key in keys}
    print_result(as_json, document | {"evidence": list(map(str, found.evidence))}, lines)
