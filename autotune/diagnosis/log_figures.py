"""Finds the numbers in a run's log, and judges whether the run diverged or learnt nothing."""

import math
from collections.abc import Iterator

from autotune.core.trial import EXPLOSION_FACTOR
from autotune.diagnosis.explanation import Line, Symptom
from autotune.diagnosis.log_rules import line_pattern
from autotune.diagnosis.trends import METRICS, LearningRates, Score, Scores, Speed

_CLEARLY_EXPLODED = 1e9  # The highest healthy starting loss that was measured is 1e8.
# The other thresholds are judgements. They were not fitted to data.
_ZERO_LEARNING_RATE = 1e-8
_ZERO_AP, _USELESS_AP = 0.0005, 0.01  # COCO's table prints an AP below _ZERO_AP as 0.000.
_EARLY_STEPS, _SETTLED_STEPS = 100, 1000
# A loss is flat if, once logged 10 times, it is still at least 1 and 95% of its early value.
_FLAT_REPORTS, _FLAT_SHARE, _MIN_FLAT_LOSS = 10, 0.95, 1.0
_SMOOTHING = 0.2  # the weight of each new loss in the moving average
_HUGE_LOSS, _HUGE_REPORTS = 100.0, 6
_HUGE_REGULARIZATION, _REGULARIZATION_SHARE = 10.0, 0.8  # Zoo models start below 1.

_NUMBER = r"(-?(?:nan\b|inf\b|\d+(?:\.\d*)?(?:e[+-]?\d+)?))"
_VALUE = rf"""['"]?\s*[=:]\s*(?:np\.float\d+\(|array\()?{_NUMBER}"""
_COUNT = r"(\d{1,12})\b"
# The numbers in one line are passed to Figures.add in this order. The patterns are matched against
# lines in which every digit is 0, so they can match digits only with \d.
FIGURES = {
    name: line_pattern(pattern)
    for name, pattern in {
        "step": rf"(?:\bStep (?=\d+ per-step)|global step (?=\d+: loss)|, step = ){_COUNT}",
        "step_seconds": r"(?:per-step time |\((?=[\d.]+ sec/step))(\d+\.\d+)",
        "report_seconds": r", step = \d+ \((\d+\.\d+) sec\)",
        "planned_steps": rf"(?:overwriting train_steps: |num_train_steps[= ]|^\s*num_steps: ){_COUNT}",
        "evaluated_step": rf"(?:Eval metrics at step |Saving dict for global step ){_COUNT}",
        "ap": rf"DetectionBoxes_Precision/mAP{_VALUE}",
        "pascal_ap": rf"Boxes_Precision/mAP@\d\.\dIOU{_VALUE}",
        "regularization_loss": rf"Loss/regularization_loss{_VALUE}",
        "loss": rf"(?i)(?:total_loss|(?<![\w/])loss|_loss(?=['\"]?\s*[=:]\s*(?:np\.float\d+\()?-?(?:nan|inf)\b)){_VALUE}",
        "box_loss": rf"(?:(?<!\w)Loss|RPNLoss)/(?:localization_loss|box/scale){_VALUE}",
        "second_stage_box_loss": rf"BoxClassifierLoss/localization_loss{_VALUE}",
        "learning_rate": rf"(?<!\w)learning_rate{_VALUE}",
        "table_ap": rf"\(AP\) @\[ IoU=\d\.\d+:\d\.\d+ \| area= +all \| maxDets= *\d+ \]{_VALUE}",
    }.items()
}


class _Zeros:
    """Counts how many times in a row a value was logged as 0. The count fills the {} in `meaning`."""

    def __init__(self, min_reports: int, meaning: str) -> None:
        self._min_reports, self._meaning = min_reports, meaning
        self._reports = self._zeros = 0
        self._step = -1.0
        self._lines: list[Line] = []

    def add(self, is_zero: bool, step: float, line: Line) -> None:
        if step and step == self._step:  # Each report is printed twice, by absl and by TensorFlow.
            return
        self._step = step
        self._reports += 1
        if is_zero:
            self._lines[min(self._zeros, 2) :] = [line]  # Keep the first two and the latest.
        self._zeros = self._zeros + 1 if is_zero else 0

    def symptoms(self, min_share: float = 0.5) -> Iterator[Symptom]:
        """Yield a symptom if the values end in a long run of zeros, at least `min_share` of them."""
        always = self._zeros == self._reports
        needed = max(2 * self._min_reports, min_share * self._reports)
        if self._zeros >= (self._min_reports if always else needed):
            when = "every report" if always else f"the last {self._zeros:,} reports"
            yield Symptom(self._meaning.format(when), tuple(self._lines))


class Figures:
    """Summarises one run's numbers as they are read, in memory that does not grow with its steps."""

    def __init__(self, scores: Scores | None = None) -> None:
        self.step = self.planned_steps = self._first_step = self._steps_per_report = 0.0
        self.step_line: Line | None = None
        self.speed = Speed()
        self.scores = scores or Scores()  # These may include the scores of earlier runs.
        self.scored = False  # whether this run logged an AP
        self._has_useful_ap = False  # whether a useful AP was logged since the last training step
        self._learning_rates = LearningRates()
        self.evaluated_step: float | None = None
        self._first_loss: tuple[float, Line] | None = None
        self._latest_loss: tuple[float, Line] = 0.0, (0, b"")
        self._regularization = self._latest_loss
        self._loss_reports = self._huge_losses = 0
        self._lowest_loss, self._early_loss, self._smoothed_loss = math.inf, 0.0, 0.0
        self._exploded: list[Line] = []  # the first lines of an exploded loss, until it recovers
        self._explosion_is_finite = True
        self._zero_learning_rates = _Zeros(
            3,
            "The learning rate is 0 at {}, so the weights do not change. Check the schedule's learning rates, and that total_steps is not below num_steps.",
        )
        self._zero_box_losses = _Zeros(
            3,
            "The localization loss is exactly 0 at {}, so no anchor matches a box. The records have no boxes, tiny boxes, or labels that the label map lacks.",
        )
        self._zero_second_stage_losses = _Zeros(
            10,
            "The second stage's localization loss is exactly 0 at {}, so no proposal matches a labelled box. The records' labels may differ from the label map's.",
        )

    @property
    def progressed(self) -> bool:
        """Whether the run logged a step, a loss or an AP."""
        return bool(self.step_line or self._first_loss or self.scored)

    def add(self, name: str, value: float, line: Line) -> None:
        """Update the summary with one logged number. `name` is a key of FIGURES."""
        match name:
            case "step":
                if self.step_line is None:
                    self._first_step = value
                    self.scores.restart_at(value)
                self._steps_per_report = value - self.step if self.step_line else 0
                self.step, self.step_line, self._has_useful_ap = value, line, False
            case "loss":
                self._add_loss(value, line)
            case "step_seconds":
                self.speed.add(value, self.step, line)
            case "report_seconds" if self._steps_per_report > 0:
                self.speed.add(value / self._steps_per_report, self.step, line)
            case "learning_rate":
                self._zero_learning_rates.add(value < _ZERO_LEARNING_RATE, self.step, line)
                self._learning_rates.add(value, self.step, line)
            case "regularization_loss":
                self._regularization = value, line
            case "box_loss":
                self._zero_box_losses.add(value == 0, self.step, line)
            case "second_stage_box_loss":
                self._zero_second_stage_losses.add(value == 0, self.step, line)
            case "planned_steps":
                self.planned_steps = value
            case "evaluated_step":
                self.evaluated_step = value
            case _ if name in METRICS:
                step = (self.step or None) if self.evaluated_step is None else self.evaluated_step
                self.scores.add(name, Score(None if step is None else int(step), value, line))
                self.scored, self._has_useful_ap = True, value >= _USELESS_AP

    def _add_loss(self, loss: float, line: Line) -> None:
        """Track the total loss. It has exploded if it ends far above its start, not if it spiked."""
        loss = abs(loss)
        self._first_loss = self._first_loss or (loss, line)
        self._lowest_loss = min(self._lowest_loss, loss)
        # A start of 1e8 that fell to 1 must not hide a later rise to 1e6.
        start = min(self._first_loss[0], 100 * self._lowest_loss)
        if not loss <= min(EXPLOSION_FACTOR * max(1, start), _CLEARLY_EXPLODED):  # also for NaN
            if self._has_useful_ap:  # This is a validation loss, which can be huge in a good model.
                return
            if not self._exploded:
                self._explosion_is_finite = math.isfinite(loss)
            if len(self._exploded) < 3:
                self._exploded.append(line)
            return
        self._exploded, self._latest_loss = [], (loss, line)
        self._huge_losses = self._huge_losses + 1 if loss > _HUGE_LOSS else 0
        self._loss_reports += 1
        if self._loss_reports <= 3:  # The early loss is the mean of the first three.
            self._early_loss += (loss - self._early_loss) / self._loss_reports
            self._smoothed_loss = self._early_loss
        else:
            self._smoothed_loss += _SMOOTHING * (loss - self._smoothed_loss)

    def divergence(self) -> Symptom | None:
        """Return how the run diverged, or None. A run may diverge before it logs its first loss."""
        (loss, loss_line), (regularization, line) = self._latest_loss, self._regularization
        if self._exploded and self._first_loss:
            what = "exploded" if self._explosion_is_finite else "became NaN or infinite"
            return Symptom(f"The loss {what}.", (self._first_loss[1], *self._exploded))
        if regularization > max(_HUGE_REGULARIZATION, _REGULARIZATION_SHARE * loss):
            meaning = f"The weights have blown up: the regularization loss, which measures their size, is {regularization:.4g}, far above the other losses. The total loss may still fall as they shrink, but what the model had learnt is lost."
            return Symptom(meaning, (line,))
        if self._huge_losses >= _HUGE_REPORTS and self.step >= _SETTLED_STEPS:
            meaning = f"The loss is still {loss:.4g} after {self.step:,.0f} steps. Most likely the weights blew up early, and most of the loss is regularization loss."
            return Symptom(meaning, (loss_line,))
        return None

    def observations(self, may_have_ended: bool, finished: bool) -> Iterator[Symptom]:
        """Yield problems that are not failures: a falling AP, slow steps or an ill-fitting schedule."""
        if self.progressed:
            yield from self.scores.observations()
        yield from self.speed.observations()
        if not any(self._zero_learning_rates.symptoms()):
            yield from self._zero_learning_rates.symptoms(min_share=0.1)
        if finished or may_have_ended:
            yield from self._learning_rates.observations(finished)

    def signs_of_no_learning(self) -> Iterator[Symptom]:
        """Yield the signs that the run learns nothing, the clearest first."""
        yield from self._zero_learning_rates.symptoms()
        score = self.scores.latest if self.progressed else None
        if score and score.ap >= _USELESS_AP:
            return
        yield from self._zero_box_losses.symptoms()
        yield from self._zero_second_stage_losses.symptoms()
        if score and not score.ap >= 0:  # It is -1 or NaN.
            meaning = "The evaluation found no labelled box to score, so its AP is undefined. The validation records have no boxes, or only classes that the label map lacks."
            yield Symptom(meaning, (score.line,))
        elif score:
            # Ignore a low AP that was measured early, or in the first half of the steps so far.
            min_step = _EARLY_STEPS if score.ap < _ZERO_AP else _SETTLED_STEPS
            if score.step is None or score.step >= max(min_step, self.step / 2):
                meaning = f"The latest AP is {round(score.ap, 3):g}, so the model finds next to nothing. Unless the training has only just begun, the labels do not match the label map, the boxes are misplaced, the learning rate is far off, or the batch-norm statistics have not settled."
                yield Symptom(meaning, (score.line,))
        if not self._first_loss or self._loss_reports < _FLAT_REPORTS:
            return
        lines = self._first_loss[1], self._latest_loss[1]
        if self._smoothed_loss == 0:
            meaning = "The loss is exactly 0 at every report. The records have no boxes, or labels that the label map lacks."
            yield Symptom(meaning, lines)
        resumed = self._first_step > 2 * _EARLY_STEPS  # A resumed run's loss may well be flat.
        is_flat = self._smoothed_loss >= max(_FLAT_SHARE * self._early_loss, _MIN_FLAT_LOSS)
        if is_flat and self.step >= _SETTLED_STEPS and not resumed:
            meaning = f"The loss has not fallen in {self.step:,.0f} steps: it was about {self._early_loss:.3g}, and is about {self._smoothed_loss:.3g}. The learning rate is far too low or too high, or the labels do not match the images."
            yield Symptom(meaning, lines)
