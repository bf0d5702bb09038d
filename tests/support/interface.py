"""List the public interface of whichever autotune is imported: flags, JSON keys and API names.

tests/cli/released-interface.json is this module's output under commit 6c85f9e, from the fake
trainer that tests/store/format-1/make.py leaves:

    cd /tmp/sample && FAKE_DESCRIPTION=$PWD/description.json AUTOTUNE_CACHE=$PWD/cache \\
        PYTHONPATH=RELEASED python CHECKOUT/tests/support/interface.py
"""

import dataclasses
import inspect
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import click

import autotune
from autotune.cli.main import autotune as command_line
from tests.support.inputs import Project, record, write_records


def flags():
    """Each with what it takes, so that `--seed N` cannot become a switch."""
    for name, command in {"autotune": command_line, **command_line.commands}.items():
        arguments = [p for p in command.params if isinstance(p, click.Argument)]
        yield from (f"{name} <argument {n}>" for n in range(1, len(arguments) + 1))
        for option in (p for p in command.params if isinstance(p, click.Option)):
            takes = "" if option.is_flag else " VALUE..." if option.multiple else " VALUE"
            yield from (f"{name} {spelling}{takes}" for spelling in option.opts)
            choices = getattr(option.type, "choices", ())
            yield from (f"{name} {option.opts[0]}={choice}" for choice in choices)


def api_names():
    yield from (name for name in autotune.__all__ if getattr(autotune, name))
    yield from (f"Options.{key}" for key in autotune.Options.__optional_keys__)
    yield from (f"Run.{field.name}" for field in dataclasses.fields(autotune.Run))
    yield from (f"tune({name})" for name in inspect.signature(autotune.tune).parameters)


def _keys(value, path):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from _keys(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from _keys(inner, f"{path}[]")


def json_keys(run, folder):
    """`run` takes a command's words, and gives its JSON document."""
    project = Project(folder / "project")
    project.edit("3000", "120")
    project.edit("decay: 0\n", "decay: 0.9\n")
    (folder / "train.log").write_text("Killed\n")
    space = ("--batch-size", 8, "--resolution", 128, "--epsilon", 1)
    space += ("--learning-rate", "0.068:0.07", "--allow-augmentations", "random_crop_image")
    for words in (
        ("search", project.config, *space, "--out", "run", "--history", "nights"),
        ("report", "run"),
        ("compare", "run", "run"),
        ("train", project.config, "--model-dir", "model"),
        ("check", project.config),
        ("explain", "train.log"),
        ("shrink", project.config, "--out", "small"),
    ):
        yield from _keys(run(*words), words[0])
    write_records(project.train, [record(boxes=[(0.5, 0, 0.1, 1)])])
    yield from _keys(run("train", project.config, "--model-dir", "refused"), "failure")


if __name__ == "__main__":
    trainer = ["--python", Path("python").absolute(), "--cpu"]

    def run(*words):
        more = {"search": trainer, "train": trainer, "check": trainer[:2]}.get(words[0], [])
        command = map(str, (sys.executable, "-m", "autotune", *words, *more, "--json"))
        return json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE).stdout)

    with tempfile.TemporaryDirectory() as folder:
        found = {"flags": flags(), "api": api_names(), "json": json_keys(run, Path(folder))}
        print(json.dumps({kind: sorted(set(names)) for kind, names in found.items()}, indent=0))
