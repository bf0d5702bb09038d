"""Read the recorded table, and play its rows back as the curves of a search's trials."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from autotune.backend.replay import Curve
from autotune.core.candidate import Candidate
from autotune.core.trial import Score, Stage, Suggestion
from autotune.space.step_size import StepSize
from autotune.store.formats import candidate_of
from studies.curves.settings import GIVEN

TABLE = Path(__file__).with_name("table")

# These differ from the reference in what no knob sets, so no candidate stands for them.
_BEYOND_THE_KNOBS = ("half-anchors", "frozen-batch-norm", "constant-rate")
_OTHER_OPTIMIZER = 3.0  # as far as a step size that is e^3 times off
_SAME = 0.15
# docs/benchmarks.md has the library's script at 2.7 to 4.9 cold starts, and 315 to 834 MiB more.
_SCRIPT_STARTS, _EVALUATION_STARTS, _SCRIPT_BYTES = 3.8, 2.0, 500 << 20
_ANY_BUFFERS = dict.fromkeys(
    ("shuffle_buffer_size", "num_parallel_batches", "num_prefetch_batches", "num_readers"), 0
)


@dataclass(frozen=True)
class Row:
    """One probe and one whole training. A training that diverged has a final AP of 0."""

    setting: str
    seed: int
    length: int
    candidate: Candidate
    final_ap: float
    scores: tuple[Score, ...]
    diverged: bool  # the probe, after its last score
    figures: dict[str, Any]

    @property
    def step_seconds(self) -> float | None:
        rungs = self.figures["probe"]["rungs"]
        return float(np.median([rung["step_seconds"] for rung in rungs])) if rungs else None


def rows_of(task: str, table: Path = TABLE) -> list[Row]:
    return [_row(json.loads(path.read_bytes())) for path in sorted(table.glob(f"{task}/*.json"))]


def _row(figures: dict[str, Any]) -> Row:
    candidate = candidate_of(figures["candidate"] | {"buffers": _ANY_BUFFERS})
    scores = tuple(
        Score(
            rung["steps"] * candidate.batch_size,
            rung["ap"],
            rung["ap50"],
            tuple(value / 1000 for value in rung["resampled"]),
        )
        for rung in figures["probe"]["rungs"]
    )
    final_ap = (figures["final"]["unseen"] or {"ap": 0.0})["ap"]
    diverged = bool(figures["probe"]["divergence"])
    known = figures["setting"], figures["seed"], figures["length"]
    return Row(*known, candidate, final_ap, scores, diverged, figures)


def distance(a: Candidate, b: Candidate) -> float:
    """In natural logarithms of step size, batch and pixels, and in other differences counted."""
    steps = [StepSize(one.optimizer, 0.9).at_any_batch(one) for one in (a, b)]
    ratios = steps[0] / steps[1], a.batch_size / b.batch_size, a.shape.pixels / b.shape.pixels
    return (
        sum(abs(math.log(ratio)) for ratio in ratios)
        + len({*a.augmentations} ^ {*b.augmentations})
        + _OTHER_OPTIMIZER * ((a.optimizer != b.optimizer) + (bool(a.decay) != bool(b.decay)))
    )


class RecordedCurves:
    """On a machine that trains the first row's shape at `images_per_second`, or at the recorded speed.

    A faster machine starts no sooner, since a start is Python's work on one core.
    """

    def __init__(self, rows: Sequence[Row], images_per_second: float | None = None) -> None:
        self._rows = [r for r in rows if r.length == 1 and r.setting not in _BEYOND_THE_KNOBS]
        self._timed = sorted(
            (r for r in self._rows if r.step_seconds), key=lambda r: r.setting != GIVEN
        )
        first = self._timed[0]
        recorded = first.candidate.batch_size / (first.step_seconds or math.nan)
        self._slowdown = recorded / (images_per_second or recorded)
        self.probes = self.substituted = self.past_the_end = 0

    def nearest(self, candidate: Candidate, rows: Sequence[Row] | None = None) -> list[Row]:
        """All seeds of the nearest setting."""
        rows = self._rows if rows is None else rows
        setting = min(rows, key=lambda row: distance(candidate, row.candidate)).setting
        return [row for row in rows if row.setting == setting]

    def final_ap(self, candidate: Candidate, schedule_is_given: bool) -> float:
        """A probe cannot tell the given schedule from one that completes, but the end can."""
        alike = [row for row in self._rows if schedule_is_given or row.setting != GIVEN]
        return float(
            np.mean([row.final_ap for row in self.nearest(candidate, alike or self._rows)])
        )

    def __call__(self, suggestion: Suggestion) -> Curve:
        candidate, confirms = suggestion.candidate, suggestion.stage is Stage.CONFIRM
        seeds = self.nearest(candidate)
        row = seeds[suggestion.seed % len(seeds)]
        if suggestion.fidelity:
            self.probes += 1
            self.substituted += distance(candidate, row.candidate) > _SAME
            self.past_the_end += (
                bool(row.scores) and suggestion.fidelity.rungs[-1] > row.scores[-1].images
            )
        # Costs come from the nearest shape, in proportion to the images and to their pixels.
        timed = self.nearest(self._timed[0].candidate.with_shape(candidate.shape), self._timed)[0]
        theirs, figures = timed.candidate, timed.figures
        batches = candidate.batch_size / theirs.batch_size
        pixels = candidate.shape.pixels / theirs.shape.pixels
        start = figures["cold_start_seconds"] * max(self._slowdown, 1) * (0.75 + batches / 4)
        scoring = np.median([rung["scoring_seconds"] for rung in figures["probe"]["rungs"]])
        runtime, peak = figures["runtime_host_bytes"], figures["probe"]["peak_host_bytes"]
        last_step = row.scores[-1].images // candidate.batch_size if row.scores else 0
        return Curve(
            cold_start_seconds=start * (_SCRIPT_STARTS if confirms else 1),
            step_seconds=(timed.step_seconds or 0) * batches * pixels**0.75 * self._slowdown,
            scoring_seconds=start * _EVALUATION_STARTS
            if confirms
            else scoring * batches * self._slowdown,
            peak_host_bytes=int(runtime + (peak - runtime) * (0.6 + 0.4 * batches * pixels))
            + confirms * _SCRIPT_BYTES,
            runtime_host_bytes=runtime,
            score=lambda images: _score_at(row.scores, images),
            diverges_at_step=last_step + 1 if row.diverged else math.inf,
        )


def _score_at(scores: Sequence[Score], images: int) -> Score:
    """Between two rungs, by the logarithm of the images. Past either end, that end's."""
    place = np.interp(
        np.log(images), np.log([score.images for score in scores]), range(len(scores))
    )
    low, high = (
        np.array([s.ap, s.ap50, *s.resampled_aps])
        for s in (scores[int(place)], scores[math.ceil(place)])
    )
    ap, ap50, *resampled = (low + (high - low) * (place % 1)).tolist()
    return Score(images, ap, ap50, tuple(resampled))
