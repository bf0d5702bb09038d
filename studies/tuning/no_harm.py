"""Does a search leave a well-tuned fine-tuning config no worse?

The config goes on from the `no-decay` arm's checkpoint, with momentum under a cosine schedule as in
the model zoo. The resolution may only fall, since a real gain from raising it could hide a harm.
"""

import json
from pathlib import Path

from autotune.pipeline import family, paths, schedule
from autotune.pipeline.document import Document, Symbol
from studies.parts import Figures
from studies.tuning.bench import Bench, autotune, save, train_to_the_end

_RATE = 0.04
_STEPS = 6000
_BUDGET = "10m"


def _fine_tuning(bench: Bench) -> Document:
    checkpoint = json.loads((bench.out / "train-no-decay-0.json").read_text())["checkpoint"]
    cosine = (
        *schedule.OPTIMIZER,
        "momentum_optimizer",
        "learning_rate",
        "cosine_decay_learning_rate",
    )
    config = bench.config.remove(schedule.optimizer_path(bench.config))
    for path, value in {
        (*cosine, "learning_rate_base"): _RATE,
        (*cosine, "total_steps"): _STEPS,
        (*cosine, "warmup_learning_rate"): _RATE / 4,
        (*cosine, "warmup_steps"): _STEPS // 30,
        schedule.NUM_STEPS: _STEPS,
        paths.CHECKPOINT: checkpoint,
        ("train_config", "fine_tune_checkpoint_type"): "detection",
        ("train_config", "fine_tune_checkpoint_version"): Symbol("V2"),
    }.items():
        config = config.set(path, value)
    return config


def train_as_given(bench: Bench, folder: Path) -> Figures:
    return train_to_the_end(bench, save(_fine_tuning(bench), folder), folder)


def search(bench: Bench, folder: Path) -> Figures:
    """What it emits is trained to the end too, unless that is the given config byte for byte."""
    given = _fine_tuning(bench)
    result = autotune(
        folder / "search.log",
        *("search", save(given, folder), "--out", folder / "run", "--budget", _BUDGET),
        *("--resolution", f":{family.size_of(given)[0]}"),
    )
    emitted = folder / "run/pipeline.config"
    unchanged = emitted.read_text() == given.text
    return {
        "verdict": result["verdict"],
        "changes": result["changes"],
        "probe_lengths": round(_STEPS / result["baseline"]["steps"], 1),
        "trained": None if unchanged else train_to_the_end(bench, emitted, folder),
    }
