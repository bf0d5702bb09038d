"""Follows a run's speed, learning rate and AP, and says what is wrong with each.

The thresholds are judgements. They were not fitted to data.
"""

import statistics
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from autotune.core.units import format_duration
from autotune.diagnosis.explanation import Line, Symptom

_SLOW_STEP_SECONDS = 5.0  # On a GPU, the zoo's models take well under half of this.
_SLOWDOWN_FACTOR, _MIN_SLOWED_SECONDS = 3.0, 1.0
_STARTUP_STEPS = 2  # TF1 logs every step, and the times of the first two include its start-up.
_RECENT_REPORTS = 5
_DECAYED_SHARE = 0.5  # A learning rate below this share of its peak has decayed.
# An AP has fallen if it is at most 75% of the best and 0.02 below it. Less is often just noise.
_FALLEN_SHARE, _MIN_FALL = 0.75, 0.02
_FRESH_START_STEP = 200  # A run whose first logged step is higher resumed from a checkpoint.

# The sources of AP, in order of preference. "ap" is the DetectionBoxes_Precision/mAP line.
# "table_ap" is the same COCO AP in pycocotools' printed table, which has only three decimals and
# comes before the line that gives its step. "pascal_ap" is the AP at IoU 0.5.
METRICS = ("ap", "table_ap", "pascal_ap")


class Speed:
    """Tracks how long the steps take."""

    def __init__(self) -> None:
        self._recent: deque[float] = deque(maxlen=_RECENT_REPORTS)
        self._reports, self._step, self._fastest = 0, -1.0, float("inf")
        self._line: Line = (0, b"")

    def add(self, seconds: float, step: float, line: Line) -> None:
        if step == self._step or step <= _STARTUP_STEPS:
            return
        self._recent.append(seconds)
        self._reports, self._step, self._line = self._reports + 1, step, line
        if self._reports % _RECENT_REPORTS == 0:
            self._fastest = min(self._fastest, self.step_seconds)

    @property
    def step_seconds(self) -> float:
        """The median of the latest logged step times, so that a pause to evaluate does not count."""
        return statistics.median_low(self._recent) if self._recent else 0.0

    @property
    def is_slow(self) -> bool:
        return self.step_seconds >= _SLOW_STEP_SECONDS

    def observations(self) -> Iterator[Symptom]:
        seconds = self.step_seconds
        if seconds >= max(_SLOWDOWN_FACTOR * self._fastest, _MIN_SLOWED_SECONDS):
            meaning = f"The training has slowed down: a step takes {seconds:.1f} s, and took {self._fastest:.2g} s earlier. Host memory may be filling up and swapping, or another program may be using the machine."
            yield Symptom(meaning, (self._line,))
        elif self.is_slow:
            meaning = f"The training is slow: a step takes {seconds:.1f} s, or {format_duration(1000 * seconds)} per 1,000 steps. Usually it runs on the CPU, or decodes large photos at every step. Check with nvidia-smi that the GPU is busy, and scale the photos down with `autotune shrink`."
            yield Symptom(meaning, (self._line,))


class LearningRates:
    """Tracks the learning rate, to see whether the schedule fits the length of the run."""

    def __init__(self) -> None:
        self._step = self._latest = self._peak = self._slope = self._first_fall = 0.0
        self._rises = 0
        self._line: Line = (0, b"")

    def add(self, learning_rate: float, step: float, line: Line) -> None:
        if 0 < self._step < step:
            self._slope = (learning_rate - self._latest) / (step - self._step)
            self._first_fall = self._first_fall or min(self._slope, 0)
            self._rises += self._slope > 0
        self._step, self._latest, self._line = step, learning_rate, line
        self._peak = max(self._peak, learning_rate)

    def observations(self, finished: bool) -> Iterator[Symptom]:
        """Report a warm-up or a cosine decay that the end of the run cut short.

        A constant or exponential schedule is never reported, as it has no end.
        """
        # A warm-up rises repeatedly. A single rise may just end an exponential schedule's burn-in.
        warmed_up = self._rises > 1
        falls_ever_faster = self._slope < self._first_fall < 0  # as in the first half of a cosine
        if (warmed_up or falls_ever_faster) and self._latest >= _DECAYED_SHARE * self._peak:
            subject = "The run ended" if finished else "If that was the last step, the run ended"
            state = f"at {self._latest / self._peak:.0%} of its peak learning rate"
            state = "inside its warm-up" if self._slope > 0 else state
            meaning = f"{subject} {state}, so the schedule never decayed, which usually costs accuracy. --num_train_steps changes num_steps but not the schedule. In a cosine schedule, set total_steps to the real length, and warmup_steps to about a twentieth of it. In a manual schedule, set each `step` below the run's length."
            yield Symptom(meaning, (self._line,))


@dataclass(frozen=True)
class Score:
    """Holds one evaluation's AP. The step is None if the log does not give it."""

    step: int | None
    ap: float
    line: Line


class Scores:
    """Collects the evaluations of one model, across the runs that train and evaluate it."""

    def __init__(self) -> None:
        self._by_metric: dict[str, list[Score]] = {metric: [] for metric in METRICS}

    def add(self, metric: str, score: Score) -> None:
        self._by_metric[metric].append(score)

    def restart_at(self, step: float) -> None:
        """Drop the scores of steps later than `step`, where a run resumes. A fresh start drops all."""
        kept_until = step if step > _FRESH_START_STEP else -1
        for scores in self._by_metric.values():
            scores[:] = [score for score in scores if (score.step or 0) <= kept_until]

    @property
    def _scores(self) -> list[Score]:
        return next(filter(None, self._by_metric.values()), [])

    @property
    def latest(self) -> Score | None:
        """The score of the most trained checkpoint, which need not be the last one evaluated."""
        return max(reversed(self._scores), key=lambda score: score.step or 0, default=None)

    @property
    def best(self) -> Score | None:
        """The highest score. COCO's AP is -1 when there was nothing to score, and is left out."""
        defined = (score for score in self._scores if 0 <= score.ap <= 1)
        return max(defined, key=lambda score: score.ap, default=None)

    def observations(self) -> Iterator[Symptom]:
        best, latest = self.best, self.latest
        if best and latest and 0 <= latest.ap <= min(_FALLEN_SHARE * best.ap, best.ap - _MIN_FALL):
            at_step = f" at step {best.step:,}" if best.step is not None else ""
            meaning = f"The AP peaked at {best.ap:.3f}{at_step} and fell to {latest.ap:.3f}, so the last checkpoint is not the best. The usual causes are overfitting and too high a learning rate. Use the best step's checkpoint if it is still there; `autotune train` always keeps it."
            yield Symptom(meaning, (best.line, latest.line))
