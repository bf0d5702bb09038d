"""Does a search leave a well-tuned fine-tuning config no worse?

The config goes on from the `no-decay` arm's checkpoint, with momentum under a cosine schedule. Its
rate is the best of a few, each trained to the end. The resolution may only fall, since a real gain
from raising it could hide a harm elsewhere.
"""

import json
from pathlib import Path

from autotune.pipeline import family, paths, schedule
from autotune.pipeline.document import Document, Symbol
from studies.parts import Figures
from studies.tuning.bench import Bench, autotune, save, train_to_the_end

RATES = (0.04, 0.013, 0.12)

_STEPS = 6000
_BUDGET = "10m"


def _fine_tuning(bench: Bench, rate: float) -> Document:
    checkpoint = json.loads((bench.out / "train-no-decay-0.json").read_text())["checkpoint"]
    cosine = (
        *schedule.OPTIMIZER,
        "momentum_optimizer",
        "learning_rate",
        "cosine_decay_learning_rate",
    )
    config = bench.config.remove(schedule.optimizer_path(bench.config))
    for path, value in {
        (*cosine, "learning_rate_base"): rate,
        (*cosine, "total_steps"): _STEPS,
        (*cosine, "warmup_learning_rate"): rate / 4,
        (*cosine, "warmup_steps"): _STEPS // 30,
        schedule.NUM_STEPS: _STEPS,
        paths.CHECKPOINT: checkpoint,
        ("train_config", "fine_tune_checkpoint_type"): "full",
        ("train_config", "fine_tune_checkpoint_version"): Symbol("V2"),
    }.items():
        config = config.set(path, value)
    return config


def train_at(bench: Bench, rate: float, folder: Path) -> Figures:
    return train_to_the_end(bench, save(_fine_tuning(bench, rate), folder), folder)


def search_and_train(bench: Bench, folder: Path) -> Figures:
    """An emitted config that is the given one, byte for byte, is not trained again."""
    trained = {
        rate: json.loads(kept.read_text())
        for rate in RATES
        if (kept := bench.out / f"fine-tune-{rate}.json").exists()
    }
    rate = max(trained, key=lambda rate: trained[rate]["ap"])
    given = _fine_tuning(bench, rate)
    result = autotune(
        folder / "search.log",
        *("search", save(given, folder), "--out", folder / "run", "--budget", _BUDGET),
        *("--resolution", f":{family.size_of(given)[0]}"),
    )
    emitted = folder / "run/pipeline.config"
    unchanged = emitted.read_text() == given.text
    return {
        "rate": rate,
        "verdict": result["verdict"],
        "changes": result["changes"],
        "probe_lengths": round(_STEPS / result["baseline"]["steps"], 1),
        "given_ap": trained[rate]["ap"],
        "emitted_ap": (trained[rate] if unchanged else train_to_the_end(bench, emitted, folder))[
            "ap"
        ],
    }
