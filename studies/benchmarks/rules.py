"""Measure the rules of autotune/check/contradictions.py, by whole trainings with and without each.

python -m studies.benchmarks.rules MATERIAL [PART...] [--task cards] [--seed 0] [--out DIR]

The part `fixed` is the tutorial's config with every rule applied. Most others put one fault back.
"""

import argparse
import itertools
from collections.abc import Callable
from pathlib import Path

from autotune.check import contradictions
from autotune.core.generation import TF2
from autotune.core.progress import Progress
from autotune.data import tfrecord
from autotune.pipeline import family, knobs, paths, schedule
from autotune.pipeline.document import Document
from autotune.pipeline.schema import Schema
from autotune.runtime.trainer import find_trainer
from studies.benchmarks import parts
from studies.benchmarks.memory_cases import write_records
from studies.benchmarks.trainings.recording import record
from studies.benchmarks.trainings.tasks import Task, Weights

_FEW_RECORDS = 24
_SIDE, _SMALL_SIDE, _STEPS = 128, 96, 1000


def _fixed(config: Document, records: int = 200) -> Document:
    context = contradictions.Context(TF2, records)
    return contradictions.fixed(config, context, contradictions.RULES)[0]


def _with(config: Document, **values: int) -> Document:
    for name, value in values.items():
        config = config.set((*schedule.known_schedule(config).path, name), value)
    return config


def _at_rate(config: Document, rate: float) -> Document:
    return schedule.with_peak_rate(config, schedule.known_schedule(config), rate)


def _stepped(config: Document) -> Document:
    """Use the stepwise schedule of the zoo's TF1 Faster R-CNNs, at the same peak learning rate."""
    rates = schedule.known_schedule(config)
    peak, warmup = schedule.peak_rate(config, rates), schedule.warmup_steps(config, rates)
    entries = " ".join(
        f"schedule {{ step: {step} learning_rate: {peak * share:.3g} }}"
        for step, share in ((warmup, 1), (900_000, 0.1), (1_200_000, 0.01))
    )
    return config.remove(rates.path).append(
        (*rates.path[:-1], "manual_step_learning_rate"),
        f"{{ warmup: true initial_learning_rate: {peak / 3:.3g} {entries} }}",
    )


def _with_batch_norm_decay(config: Document, decay: float) -> Document:
    for path in contradictions.batch_norm_decays(config.message.model, ("model",)):
        config = config.set(path, decay)
    return config


def _on_few_records(config: Document, folder: Path, steps: int) -> Document:
    source = (*knobs.TRAIN_READER, *paths.INPUT_PATH, 0)
    few = itertools.islice(tfrecord.records(Path(config.get(source))), _FEW_RECORDS)
    write_records(folder / "few.record", few)
    config = family.with_size(config, _SMALL_SIDE, _SMALL_SIDE)
    config = config.set(source, str(folder / "few.record")).set(schedule.NUM_STEPS, steps)
    return _with(config, total_steps=steps)


_PARTS: dict[str, Callable[[Document, Path], Document]] = {
    "fixed": lambda config, _: config,
    "zoo-rate": lambda config, _: _at_rate(config, 0.08),
    "incomplete-cosine": lambda config, _: _with(config, total_steps=25_000),
    "long-warmup": lambda config, _: _with(config, warmup_steps=500),
    "slow-batch-norm": lambda config, _: _with_batch_norm_decay(config, 0.999),
    "quick-batch-norm": lambda config, _: _with_batch_norm_decay(config, 0.98),
    "zero-tail": lambda config, _: _with(config, total_steps=400),
    "rate-in-proportion": lambda config, _: _at_rate(config, 0.0025),
    "boundaries-unreached": lambda config, _: _stepped(config),
    "boundaries-fixed": lambda config, _: _fixed(_stepped(config)),
    "1000-epochs": lambda config, folder: _on_few_records(config, folder, 6000),
    "1000-epochs-fixed": lambda config, folder: _fixed(
        _on_few_records(config, folder, 6000), _FEW_RECORDS
    ),
}


def given_config(data_set: str, material: Path, work: Path, schema: Schema) -> Document:
    """Return the tutorial's config from the ImageNet backbone, cut down so that it trains quickly."""
    config = Task(data_set, Weights.IMAGENET).given_config(material, work, schema)
    return _fixed(family.with_size(config, _SIDE, _SIDE).set(schedule.NUM_STEPS, _STEPS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("material", type=Path, help="holds the task's folder and pretrained/")
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--out", type=Path, default=Path("results/rules"))
    parser.add_argument("--task", choices=("cards", "chess", "bccd"), default="cards")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    trainer, places = find_trainer(None, Progress()), (arguments.material, arguments.out)
    config = given_config(arguments.task, *places, trainer.library(arguments.out).schema)
    test_records = Task(arguments.task).splits(*places)[1]

    def train(folder: Path) -> parts.Figures:
        row = record(trainer, _PARTS[folder.name](config, folder), test_records, arguments.seed, [])
        score = row["test"] or {}
        return {"steps": row["steps_trained"], "ap": score.get("ap"), "ap50": score.get("ap50")}

    out = arguments.out / f"{arguments.task}-seed{arguments.seed}"
    parts.run(dict.fromkeys(_PARTS, train), arguments.parts, out)


if __name__ == "__main__":
    main()
