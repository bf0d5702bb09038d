"""Where a config's length, schedule and rate contradict one another or its data."""

from collections.abc import Iterator

from autotune.check.inspected import Inspection
from autotune.core.finding import Finding, Severity
from autotune.pipeline import schedule
from autotune.pipeline.document import Document
from autotune.pipeline.schedule import NUM_STEPS, Schedule

CHECKPOINT_EVERY_STEPS = 1000

_LOST_SHARE_WORTH_A_WARNING = 0.05


def findings(inspection: Inspection) -> Iterator[Finding]:
    if rates := schedule.schedule_of(inspection.config):
        yield from _length(inspection.config, rates, inspection.tf1)


def _length(config: Document, rates: Schedule, tf1: bool) -> Iterator[Finding]:
    steps = config.get(NUM_STEPS)
    if not steps:
        effect = (
            "training never ends" if tf1 else "the library's script fails without --num_train_steps"
        )
        yield config.finding(
            Severity.WARNING, NUM_STEPS, f"num_steps is not set, so {effect}. Set it"
        )
        return
    if rates.warmup and (warmup := config.get(rates.warmup)) >= steps:
        yield config.finding(
            Severity.WARNING,
            rates.warmup,
            f"the run ends at step {steps}, inside its warm-up of {warmup} steps, and never trains at its full rate. Shorten the warm-up, or raise num_steps",
        )
    if rates.end and schedule.warmup_steps(config, rates) <= (end := config.get(rates.end)) < steps:
        yield config.finding(
            Severity.WARNING,
            rates.end,
            f"the rate is zero after total_steps ({end}), so the last {steps - end} of {steps} steps learn nothing. Set total_steps to num_steps",
        )
    elif rates.path[-1] == "manual_step_learning_rate":
        entries = config.get(rates.path).schedule
        if entries and entries[-1].step < steps and not entries[-1].learning_rate:
            yield config.finding(
                Severity.WARNING,
                rates.rates[-1],
                f"the rate is zero from step {entries[-1].step} of {steps}, so the rest learn nothing. Lower num_steps, or raise that rate",
            )
    lost = steps % CHECKPOINT_EVERY_STEPS
    if not tf1 and lost > steps * _LOST_SHARE_WORTH_A_WARNING:
        yield config.finding(
            Severity.WARNING,
            NUM_STEPS,
            f"the library saves a checkpoint every {CHECKPOINT_EVERY_STEPS} steps and none at the end, so the last {lost} steps would be lost. Make num_steps a multiple of {CHECKPOINT_EVERY_STEPS}, or use `autotune train`",
        )
