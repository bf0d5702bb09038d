"""`autotune search`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from autotune.cli.common import memory_of, print_result, source_of
from autotune.cli.console import ConsoleProgress
from autotune.cli.exit_codes import ExitCode, of_signal
from autotune.core.candidate import Optimizer
from autotune.core.errors import InputError
from autotune.core.units import format_duration
from autotune.report.words import result_lines
from autotune.search.options import Bounds, Length, Range
from autotune.store.formats import result_json
from autotune.study.search import SearchRequest, SearchRun, search


def run(pipeline: Path | None, started: float, as_json: bool, **options: Any) -> ExitCode:
    if options["train_steps"] and options["train_time"]:
        raise InputError.of("--train-steps and --train-time both set the length. Give one")
    default = Path("pipeline.config")
    request = SearchRequest(
        source=source_of(pipeline or default, options),
        budget_seconds=options["budget"],
        demo=pipeline is None and not default.exists(),
        out=options["out"],
        seed=options["seed"],
        keep_paths=options["keep_paths"],
        memory=memory_of(options),
        bounds=_bounds(options),
        length=Length(options["train_steps"], options["train_time"]),
    )
    with ConsoleProgress() as progress:
        if request.demo:
            progress.say(
                "There is no pipeline.config here, so this tunes the built-in demo: a small SSD on generated images."
            )
        finished = search(request, progress, started)
    print_result(as_json, result_json(finished.result), _lines(finished))
    if finished.interrupted_by:
        return of_signal(finished.interrupted_by)
    return ExitCode.DONE if finished.result.winner else ExitCode.NO_RESULT


def _bounds(options: dict[str, Any]) -> Bounds:
    if options["augmentations"] is not None and options["allow_augmentations"] is not None:
        raise InputError.of("--augmentations pins what --allow-augmentations bounds. Give one")
    height, width = options["resolution"] or (Range(), None)
    keep = options["augmentations"] == ("keep",)
    return Bounds(
        batch_size=options["batch_size"] or Range(),
        height=height,
        width=width,
        learning_rate=options["learning_rate"] or Range(),
        epsilon=options["epsilon"] or Range(),
        augmentations=None if keep else options["augmentations"],
        keep_augmentations=keep,
        allowed_augmentations=options["allow_augmentations"],
        optimizer=Optimizer(options["optimizer"]) if options["optimizer"] else None,
    )


def _lines(finished: SearchRun) -> Iterator[str]:
    result = finished.result
    yield ""
    yield from result_lines(result)
    yield ""
    yield f"Status: {result.status}, after {len(result.trials)} trials in {format_duration(result.elapsed_seconds)}. Results are in {finished.folder.path}"
    if result.train_command:
        yield f"Train it with:\n  {result.train_command}"
