"""Finds and fixes schedule settings that contradict each other or the size of the data set.

`check` warns of each contradiction, and a search fixes it. studies/benchmarks/rules.py runs the
full trainings that the rules are based on.
"""

import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from autotune.core.candidate import Optimizer
from autotune.core.finding import Finding
from autotune.core.generation import Generation
from autotune.core.result import Basis, Change
from autotune.core.units import significant
from autotune.pipeline import family, schedule
from autotune.pipeline.document import Document, FieldPath, blocks_in
from autotune.pipeline.knobs import BATCH_SIZE
from autotune.pipeline.schedule import NUM_STEPS

# The batch size that each of the zoo's momentum schedules was made for, by its peak and warm-up
# learning rates. A match must imply a zoo config, so pairs that a user might pick are left out.
_ZOO_BATCH_SIZES = {
    (0.04, 0.01333): 64,
    (0.08, 0.001): 128,
    (0.08, 0.02667): 128,
    (0.2, 0.06): 128,
    (0.4, 0.02667): 512,
    (0.4, 0.1333): 512,
    (0.7, 0.1333): 512,
    (0.8, 0.1333): 512,
    (0.9, 0.3): 1024,
    (4.0, 0.02667): 1024,
}
_MIN_BATCH_RATIO = 8  # Warn only if the zoo's batch size is at least this many times the user's.
_SMALL_DATA_RECORDS = 10_000  # Long runs are normal on larger sets: up to 3,500 epochs in the zoo.
_ENOUGH_EPOCHS, _ENOUGH_STEPS = 300, 2000
_TOO_LONG = 2.5  # A run is too long at this multiple of `enough_steps`.
_MAX_WARMUP_SHARE, _WARMUP_SHARE = 0.2, 0.1  # of num_steps: the limit, and what the fix sets
_MIN_COSINE_SHARE = 0.8  # At this share of a cosine decay, the learning rate is 10% of its peak.
_MAX_IDLE_SHARE = 0.05  # At most this share of the steps may have a learning rate of 0.
_LAST_BOUNDARY_SHARE = 0.9  # of num_steps: where the fix puts a manual schedule's last drop
_EPOCHS_WORTH_A_DECAY = 5  # The zoo's TF1 Faster R-CNNs run two epochs at a constant learning rate.
# The share of batch norm's initial statistics that may remain after training. With FPNLite on three
# data sets, 0.25% did no harm, and 5% cost nine tenths of the AP.
_MAX_INITIAL_SHARE, _TARGET_INITIAL_SHARE = 0.003, 0.001


@dataclass(frozen=True)
class Context:
    """Holds whether the config is for TF1 or TF2, and its number of training records if known."""

    generation: Generation
    records: int | None

    @property
    def is_small(self) -> bool:
        return 0 < (self.records or 0) < _SMALL_DATA_RECORDS


@dataclass(frozen=True)
class Contradiction:
    """Describes a problem and the edits that fix it. The first edited field is the one at fault."""

    setting: str
    problem: str
    edits: Mapping[FieldPath, float]

    @property
    def place(self) -> FieldPath:
        return next(iter(self.edits))

    def finding(self, config: Document) -> Finding:
        fix = f"Set {self.setting} to {_formatted(self.edits[self.place])}"
        related = ", and change the related values to match" if len(self.edits) > 1 else ""
        return config.warning(self.place, f"{self.problem}. {fix}{related}")


Rule = Callable[[Document, Context], Contradiction | None]


def _formatted(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:g}"


def _epochs(config: Document, context: Context) -> float:
    """Return the number of passes over the training records, or 0 if it is not known."""
    return float(config.get(NUM_STEPS) * config.get(BATCH_SIZE) / (context.records or math.inf))


def zoo_learning_rate(config: Document, _context: Context) -> Contradiction | None:
    """Find a zoo learning rate that was meant for a much larger batch.

    The fix scales it by the square root of the batch ratio. Linear scaling makes a short fine-
    tuning learn too slowly.
    """
    rates, batch = schedule.known_schedule(config), config.get(BATCH_SIZE)
    if schedule.optimizer_of(config) is not Optimizer.MOMENTUM or not rates.end or batch < 1:
        return None
    warmup_rate = config.get(rates.path).warmup_learning_rate
    peak = schedule.peak_rate(config, rates)
    zoo_batch = _ZOO_BATCH_SIZES.get((significant(peak, 4), significant(warmup_rate, 4)), 0)
    if zoo_batch < _MIN_BATCH_RATIO * batch:
        return None
    factor = significant(peak * math.sqrt(batch / zoo_batch)) / peak
    return Contradiction(
        "learning_rate_base",
        f"the learning rate of {peak:g} is the model zoo's for a batch of {zoo_batch}, and too high for a batch of {batch}",
        {path: significant(config.get(path) * factor, 4) for path in rates.rates},
    )


def enough_steps(batch_size: int, records: int | None) -> float | None:
    """Return the step after which more training gains little. It is known only for small sets."""
    if not records or records >= _SMALL_DATA_RECORDS or batch_size < 1:
        return None
    return max(_ENOUGH_STEPS, _ENOUGH_EPOCHS * records / batch_size)


def sensible_steps(steps: int, batch_size: int, records: int | None) -> int:
    """Return `steps`, or fewer if that is far too many for so few records."""
    enough = enough_steps(batch_size, records)
    return schedule.at_a_checkpoint(enough) if enough and steps > _TOO_LONG * enough else steps


def too_many_epochs(config: Document, context: Context) -> Contradiction | None:
    """Find a run that is far too long for a small data set."""
    steps = config.get(NUM_STEPS)
    if (sensible := sensible_steps(steps, config.get(BATCH_SIZE), context.records)) == steps:
        return None
    return Contradiction(
        "num_steps",
        f"{steps:,} steps pass over these {context.records:,} records {_epochs(config, context):,.0f} times, which takes long and gains little",
        {NUM_STEPS: sensible},
    )


def long_warmup(config: Document, _context: Context) -> Contradiction | None:
    """Find a warm-up that takes up much of the run, or all of it."""
    rates, steps = schedule.known_schedule(config), config.get(NUM_STEPS)
    warmup = schedule.warmup_steps(config, rates)
    if not rates.warmup or not steps or warmup <= max(1, _MAX_WARMUP_SHARE * steps):
        return None
    problem = (
        f"the run ends at step {steps}, inside its warm-up of {warmup} steps, and never trains at its full learning rate"
        if warmup >= steps
        else f"the warm-up takes {warmup:,} of {steps:,} steps, which train below the full learning rate"
    )
    name = "the first step boundary" if rates.warmup[-1] == "step" else str(rates.warmup[-1])
    return Contradiction(name, problem, {rates.warmup: max(1, round(steps * _WARMUP_SHARE))})


def mismatched_cosine_length(config: Document, _context: Context) -> Contradiction | None:
    """Find a cosine schedule that ends well before or well after the run."""
    rates, steps = schedule.known_schedule(config), config.get(NUM_STEPS)
    if not rates.end or not steps:
        return None
    end, hold = config.get(rates.end), (*rates.path, "hold_base_rate_steps")
    if steps < _MIN_COSINE_SHARE * end:
        problem = f"the run stops at step {steps:,} of a cosine schedule of {end:,}, so the learning rate never comes all the way down"
    elif schedule.warmup_steps(config, rates) <= end < (1 - _MAX_IDLE_SHARE) * steps:
        problem = f"the learning rate is zero after total_steps ({end}), so the last {steps - end} of {steps} steps learn nothing"
    else:
        return None
    held = {hold: round(config.get(hold) * steps / end)} if end and config.get(hold) else {}
    return Contradiction("total_steps", problem, {rates.end: steps, **held})


def mismatched_step_boundaries(config: Document, context: Context) -> Contradiction | None:
    """Find a manual schedule that reaches zero early, or whose last drop comes after the run."""
    rates, steps = schedule.known_schedule(config), config.get(NUM_STEPS)
    if rates.path[-1] != "manual_step_learning_rate" or not rates.steps or not steps:
        return None
    last, ends_at_zero = config.get(rates.steps[-1]), not config.get(rates.rates[-1])
    is_unreached = last > steps if ends_at_zero else last >= steps
    if ends_at_zero and 0 < last < (1 - _MAX_IDLE_SHARE) * steps:
        problem = f"the learning rate is zero from step {last} of {steps}, so the remaining steps learn nothing"
    elif is_unreached and _epochs(config, context) > _EPOCHS_WORTH_A_DECAY:
        problem = f"the run stops at step {steps:,}, and never reaches the learning rate that is set for step {last:,}"
    else:
        return None
    stretch = steps * (1 if ends_at_zero else _LAST_BOUNDARY_SHARE) / last
    edits, previous = {}, schedule.warmup_steps(config, rates)
    for path in rates.steps:
        edits[path] = previous = max(previous + 1, round(config.get(path) * stretch))
    return Contradiction("the last step boundary", problem, dict(reversed(edits.items())))


def slow_batch_norm(config: Document, _context: Context) -> Contradiction | None:
    """Find a batch norm decay so near 1 that the initial statistics outlast the run."""
    decays = batch_norm_decays(config.message.model, ("model",))
    paths = decays if family.trains_batch_norm(config) else ()
    return _slow_average(config, paths, "batch norm's decay", "statistics, which evaluation uses")


def slow_moving_average(config: Document, context: Context) -> Contradiction | None:
    """Find a moving_average_decay so near 1 that the initial weights outlast the run."""
    averages = config.get(schedule.OPTIMIZER).use_moving_average
    used = averages and config.message.eval_config.use_moving_averages
    paths = [schedule.AVERAGE_DECAY] if used and not context.generation.average_warms_up else []
    return _slow_average(config, paths, "moving_average_decay", "weights in the averaged model")


def _slow_average(
    config: Document, decays: Iterable[FieldPath], setting: str, what: str
) -> Contradiction | None:
    """Find moving averages that end too near their initial value. `what` says what is averaged."""
    steps = config.get(NUM_STEPS)
    left = {path: config.get(path) ** steps for path in decays if 0 < config.get(path) < 1}
    slow = sorted((p for p in left if left[p] > _MAX_INITIAL_SHARE), key=lambda p: -left[p])
    if not steps or not slow:
        return None
    return Contradiction(
        setting,
        f"after {steps:,} steps, {setting} of {config.get(slow[0]):g} leaves {significant(100 * left[slow[0]]):g}% of the initial {what}",
        dict.fromkeys(slow, round(1 - significant(1 - _TARGET_INITIAL_SHARE ** (1 / steps)), 8)),
    )


def batch_norm_decays(message: Any, path: FieldPath) -> Iterator[FieldPath]:
    """Yield the path of the decay of each trainable batch norm inside a block."""
    for inner_path, block in blocks_in(message, path):
        if block.DESCRIPTOR.name == "BatchNorm" and block.train:
            yield (*inner_path, "decay")


# These rules adapt a config to its num_steps. In this order, no fix undoes an earlier one.
SCHEDULE_RULES: tuple[Rule, ...] = (
    long_warmup,
    mismatched_cosine_length,
    mismatched_step_boundaries,
    slow_batch_norm,
    slow_moving_average,
)
RULES: tuple[Rule, ...] = (zoo_learning_rate, too_many_epochs, *SCHEDULE_RULES)


def findings(config: Document, context: Context) -> list[Finding]:
    """Return a warning for each contradiction."""
    return [found.finding(config) for rule in RULES if (found := rule(config, context))]


def fixed(
    config: Document, context: Context, rules: Iterable[Rule], keep: Container[FieldPath] = ()
) -> tuple[Document, dict[FieldPath, Change]]:
    """Apply the rules' fixes, except to `keep`. Return the config, and each rule's main change."""
    changes = {}
    for rule in rules:
        found = rule(config, context)
        if found and (edits := {p: value for p, value in found.edits.items() if p not in keep}):
            place = next(iter(edits))
            before, after = _formatted(config.get(place)), _formatted(edits[place])
            changes[place] = Change(found.setting, before, after, found.problem, Basis.RULE)
            for path, value in edits.items():
                config = config.set(path, value)
    return config, changes
