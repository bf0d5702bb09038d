"""python -m studies.tuning PIPELINE OUT_FOLDER [PART ...]"""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path

from autotune.core.units import parse_duration
from studies import parts
from studies.tuning import no_harm
from studies.tuning.arms import ARMS
from studies.tuning.bench import prepare, train_to_the_end


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipeline", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--budget", type=parse_duration, default="15m")
    given = parser.parse_args()
    bench = prepare(given.pipeline, given.out, given.budget)
    runs: dict[str, Callable[[Path], parts.Figures]] = {}
    for seed in range(3):
        for arm, find in ARMS.items():
            name = f"{arm}-{seed}"
            runs[name] = functools.partial(find, bench, seed)
            runs[f"train-{name}"] = functools.partial(
                train_to_the_end, bench, bench.out / name / "pipeline.config"
            )
    for rate in no_harm.RATES:
        runs[f"fine-tune-{rate}"] = functools.partial(no_harm.train_at, bench, rate)
    runs["no-harm"] = functools.partial(no_harm.search_and_train, bench)
    parts.run(runs, given.parts, bench.out)


if __name__ == "__main__":
    main()
