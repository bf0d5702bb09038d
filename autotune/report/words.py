"""Describe a search's trials and its result in sentences, for the terminal and the reports."""

from collections.abc import Iterator
from pathlib import Path

from autotune.core.finding import Severity
from autotune.core.result import Basis, Change, Result, Status
from autotune.core.trial import Outcome, Stage, Trial
from autotune.core.units import MIB, format_duration, format_size
from autotune.report import candidates, cells

_BASES = {
    Basis.MEASURED: "the change is based on the AP, speed or memory use that this search measured",
    Basis.RULE: "your config contradicted itself, its data or your options",
    Basis.PRIOR: "the value did well in full trainings on other data, and was not shown to be better on yours",
}
_PURPOSES = {
    Stage.FIT: "memory test",
    Stage.BASELINE: "your config",
    Stage.PREVIOUS_BEST: "previous best",
    Stage.RATE: "another learning rate",
    Stage.CHALLENGE: "new candidate",
    Stage.SPEED: "speed test",
    Stage.LATENCY: "latency test",
    Stage.STRESS_TEST: "stability test",
    Stage.REPEAT: "another seed",
    Stage.CONFIRM: "confirmation run",
}
_OUTCOMES = {
    Outcome.PRUNED: "stopped early",
    Outcome.HOST_OOM: "ran out of memory",
    Outcome.GPU_OOM: "ran out of GPU memory",
    Outcome.TIMEOUT: "timed out",
}
# autotune's own names for settings, which a user cannot look up in the Object Detection API.
_TERMS = {
    "held_cosine": "a cosine learning rate schedule that stays at its peak for a while before it decays (hold_base_rate_steps)",
    "scale_jitter": "random rescaling of the training images. With a value of 0.4, each image is scaled by a factor between 0.6 and 1.4",
}
# Two probes of the same candidate differ by about this much.
_TIME_NOISE = 0.1
_MEMORY_NOISE_BYTES = 48 * MIB


def purpose(trial: Trial) -> str:
    if trial.first_step and trial.stage in (Stage.RATE, Stage.CHALLENGE):
        return "continued"
    return _PURPOSES[trial.stage]


def outcome(trial: Trial) -> str:
    return _OUTCOMES.get(trial.measured.outcome, trial.measured.outcome)


def trial_line(trial: Trial) -> str:
    """Return the line of progress that is shown when a trial ends."""
    measured = trial.measured
    parts = [f"{outcome(trial)} ({measured.reason})" if measured.reason else outcome(trial)]
    if trial.ap is not None:
        step = f" at step {measured.steps:,}" if measured.steps else ""
        parts.append(f"AP {trial.ap:.3f}{step}")
    if trial.stage is Stage.LATENCY and measured.latency_seconds:
        parts.append(f"{cells.speed(1000 * measured.latency_seconds)} ms for each image")
    if measured.images_per_second:
        shared = "" if trial.alone else " while sharing the machine"
        parts.append(f"{cells.speed(measured.images_per_second)} images/s{shared}")
    peaks = {"host": measured.peak_host_bytes, "GPU": measured.peak_gpu_bytes}
    parts += (f"{format_size(peak)} of {kind} memory" for kind, peak in peaks.items() if peak)
    return f"#{trial.number} {purpose(trial)}: {trial.candidate}: {', '.join(parts)}"


def result_lines(result: Result) -> Iterator[str]:
    """Yield the summary that `autotune search` prints at the end."""
    yield result.verdict
    if result.winner is None:
        yield "No config was written."
        return
    yield ""
    yield "Changes:" if result.changes else "No setting was changed."
    for reason, changes in _by_reason(result).items():
        for change in changes:
            basis = f" ({change.basis})" if change.basis else ""
            yield f"  {change.setting}: {change.before} -> {change.after}{basis}"
        yield f"      {reason}"
    yield from (f"  {line}" for line in basis_legend(result))
    yield ""
    yield from fact_lines(result)


def _by_reason(result: Result) -> dict[str, list[Change]]:
    reasons = (change.reason for change in result.changes)
    return {reason: [c for c in result.changes if c.reason == reason] for reason in reasons}


def change_rows(result: Result) -> list[dict[str, str]]:
    """Return the table of changed settings."""
    return [
        {
            "Setting": change.setting,
            "Your config": change.before,
            "Tuned config": change.after,
            "Basis": change.basis or "",
            "Reason": reason if change is changes[0] else "as above",
        }
        for reason, changes in _by_reason(result).items()
        for change in changes
    ]


def basis_legend(result: Result) -> list[str]:
    """Return a sentence that explains each basis that the result's changes use."""
    used = {change.basis for change in result.changes}
    return [f'"{basis}" means that {text}.' for basis, text in _BASES.items() if basis in used]


def fact_lines(result: Result, with_warnings: bool = False) -> Iterator[str]:
    """Yield facts about the winner and definitions of the report's terms, one to a line."""
    if result.succession:
        yield result.succession.reason
        if result.stable_config:
            yield f"This run's config is now the best of the runs in the history folder, and was saved as {result.stable_config}"
        else:
            yield "The pipeline.config in the history folder was not changed."
    if result.status is Status.CONFIRMED:
        yield f'"Confirmed" means that a last trial, the confirmation run, trained the tuned config briefly with the Object Detection API\'s {result.machine.script}, within the memory limit. That trial ran in {result.machine.trainer}.'
    if (winner := result.winner) and winner.score and winner.length:
        yield f'The search limits each candidate\'s whole training to the same time, which the plots call the "allowed training time". By default it is at most twice the training time of your config. For the winner, the limit is {winner.length.allowed_steps:,} steps.'
    if compared := candidates.compared_settings(result):
        listed = ", ".join(f"{name} ({count} values)" for name, count in compared.items())
        yield f"The search's short trainings, called probes, compared these settings: {listed}."
    tried = " ".join(str(trial.candidate) for trial in result.trials)
    yield from (f"{term} is {meaning}." for term, meaning in _TERMS.items() if term in tried)
    if winner and (restored := winner.measured.restored_variables) is not None:
        yield f"Every candidate started from your fine-tuning checkpoint, from which {restored:,} variables were restored."
    if (plan := result.plan) and plan.steps:
        epochs = f" ({plan.epochs:,.1f} epochs)" if plan.epochs else ""
        duration = format_duration(plan.hours * 3600) if plan.hours else None
        time = f". From step 0 it takes an estimated {duration} on this machine" if duration else ""
        yield f"The tuned config's full training is {plan.steps:,} steps{epochs}{time}."
    if model := result.model:
        state = "to the end" if model.finished else f"up to step {model.step:,}"
        left = "No training is left to do" if model.finished else "Continue it with autotune train"
        yield f"The winner's model, trained {state}, is in {Path(model.path).name}/ in the run's folder. {left}."
    if result.latency_seconds:
        limit = result.max_latency_seconds
        within = f", and the limit is {cells.speed(1000 * limit)} ms" if limit else ""
        yield f"Inference takes {cells.speed(1000 * result.latency_seconds)} ms for each image on one CPU thread{within}."
    yield from _cost_lines(result)
    if with_warnings:  # The terminal shows warnings as they arise, so only reports list them.
        yield from (str(found) for found in result.findings if found.severity != Severity.NOTE)


def _cost_lines(result: Result) -> Iterator[str]:
    memory, machine = result.memory, result.machine
    if memory is None or result.winner is None:
        return
    peak = memory.runtime_bytes + memory.model_bytes + memory.reader_bytes
    yield (
        f"The confirmation run used at most {format_size(peak)} of host memory, and the limit is {format_size(machine.host_limit_bytes)}. "
        f"Of the memory used, TensorFlow itself took {format_size(memory.runtime_bytes)}, the input reader's buffers an estimated {format_size(memory.reader_bytes)}, "
        f"and the model and its activations the remaining {format_size(memory.model_bytes)}."
    )
    if (gpu_peak := result.winner.measured.peak_gpu_bytes) and machine.gpu_limit_bytes:
        yield f"The confirmation run used at most {format_size(gpu_peak)} of GPU memory, and the limit is {format_size(machine.gpu_limit_bytes)}."
    if memory.evaluation_bytes:
        used = f"Evaluation used {format_size(memory.evaluation_bytes)} in its own process"
        if memory.evaluation_fits_beside_training:
            yield f"{used}, so there is enough memory to evaluate while the training runs."
        else:
            yield f"{used}, so there is not enough memory to evaluate while the training runs. Evaluate afterwards."
    for cost in result.augmentation_costs:
        figures = []
        if abs(cost.time_share) > _TIME_NOISE:
            figures.append(f"{cost.time_share:+.0%} training time")
        if cost.host_bytes > _MEMORY_NOISE_BYTES:  # An augmentation cannot save memory.
            figures.append(f"{cost.host_bytes / MIB:+.0f} MiB of memory")
        effect = " and ".join(figures) or "no clear difference in time or memory"
        is_used = set(cost.augmentations) <= set(result.winner.candidate.augmentations)
        yield f"Probes with {' and '.join(cost.augmentations)}, which the tuned config {'uses' if is_used else 'does not use'}, showed {effect} against probes without."
