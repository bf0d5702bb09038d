"""Defines the command `autotune init`."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from autotune.cli import flags
from autotune.cli.output import print_result
from autotune.core.units import counted

if TYPE_CHECKING:
    from autotune.importer.project import Project

_PATHS_SHOWN = 10

project_flags = flags.combined(
    click.argument("photos", type=flags.PATH),
    click.option(
        "--out",
        type=flags.PATH,
        required=True,
        metavar="DIR",
        help="The folder for the records and the config. An earlier run's folder is updated.",
    ),
    click.option(
        "--model",
        metavar="NAME_OR_PATH",
        help="The pretrained model: a TF2 model zoo name, its archive or its unpacked folder. The default is SSD MobileNetV2 FPNLite 320.",
    ),
)


@click.command()
@project_flags
@flags.from_table("python")
@flags.as_json
def init(
    photos: Path, out: Path, model: str | None, as_json: bool, python: str | None = None
) -> None:
    """Make records and a config from a folder of labelled photos.

    The labels may be PASCAL VOC, COCO JSON or YOLO text. Run it again after adding photos.
    """
    from autotune.api import init as api
    from autotune.cli.console import ConsoleProgress

    with ConsoleProgress() as progress:
        project = api.init(photos, out, model=model, python=python, log=progress)
        for finding in project.findings:
            progress.finding(finding)
    print_result(as_json, project, _lines(project))


def _lines(project: Project) -> Iterator[str]:
    paths_by_reason = defaultdict(list)
    for entry in project.skipped:
        paths_by_reason[entry.reason].append(entry.path)
    for reason, paths in paths_by_reason.items():
        yield f"Left out {paths[0]}: {reason}"
        yield from (f"  and {path}" for path in paths[1:_PATHS_SHOWN])
        if len(paths) > _PATHS_SHOWN:
            yield f"  and {len(paths) - _PATHS_SHOWN:,} more, which --json lists"
    yield f"Wrote {project.train_images:,} training and {project.eval_images:,} validation images, with {counted(project.boxes, 'box', 'boxes')}."
    yield f"Classes: {', '.join(project.classes)}"
    yield f"Check the boxes in {project.contact_sheet}, then run:"
    yield f"  autotune search --study {shlex.quote(project.study)} --budget 20m"
