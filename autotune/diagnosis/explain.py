"""Works out why a training failed or did not learn, from what a scan of its log found."""

import io
import re
from collections.abc import Iterable
from dataclasses import replace

from autotune.diagnosis import notebook, phases
from autotune.diagnosis.explanation import Explanation, Symptom, evidence_of, quotable
from autotune.diagnosis.log_reader import LogReader, batches
from autotune.diagnosis.log_rules import DEFAULT_FIXES, Cause, Rule, Weight
from autotune.diagnosis.log_scan import Run, Scan

_NOT_A_LOG_FIX = "Give the model folder, or the text that the training printed. Keep that with `2>&1 | tee train.log`, since TensorFlow logs to standard error."
_OWN_OUTPUT = rb"(?m)^Trainer: .*TensorFlow"
_OTHER_FILES = {
    rb"brain\.Event": "a TensorBoard event file, which `autotune explain` reads only when given its path",
    rb"\b(model|train_config):? *\{": "a pipeline config, which `autotune check` reads",
    rb"(?i)^\s*<(!doctype|html)": "a web page",
    rb"^(PK\x03\x04|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd)": "an archive other than gzip",
}


def explain(lines: Iterable[str]) -> Explanation:
    """Explain a log that is given as lines of text."""
    return _explain_scan(Scan(batches(line.rstrip("\r\n") + "\n" for line in lines)))


def explain_log(stream: io.BufferedReader) -> Explanation:
    """Explain a log file or a notebook, however it was saved."""
    reader = LogReader(stream)
    if notebook.is_notebook(reader.head):
        return notebook.explain_notebook("".join(reader.texts()), explain)
    scan = Scan(() if reader.is_binary else batches(reader.texts()))
    found = _explain_scan(scan)
    if found.cause is Cause.UNKNOWN and not scan.is_a_log:
        kinds = (kind for start, kind in _OTHER_FILES.items() if re.search(start, reader.head))
        kind = next(kinds, "a binary file" if reader.is_binary else "some other text")
        empty = scan.is_empty and not reader.is_binary
        meaning = "The log is empty." if empty else f"This is not a log of a training, but {kind}."
        found = Explanation(Cause.UNKNOWN, meaning, fix=_NOT_A_LOG_FIX, runs=0)
    if found.cause is Cause.UNKNOWN and re.search(_OWN_OUTPUT, reader.head):
        fix = "Give the model folder of a training, or read the report.md of a search."
        found = Explanation(Cause.UNKNOWN, "This is autotune's own output.", fix=fix, runs=0)
    if reader.cut_off:
        note = "The gzip file is cut off or damaged, so the end of the log is missing."
        found = replace(found, notes=(*found.notes, note))
    return found


def explain_run(run: Run) -> Explanation:
    """Return the cause of one run's failure, with notes on its speed, learning rate and AP."""
    found = _diagnose(run)
    observed = list(run.figures.observations(run.may_have_ended, found.finished))
    if found.cause is Cause.UNKNOWN and observed and not run.error:
        lines = (line for symptom in observed for line in symptom.lines)
        found = replace(found, evidence=evidence_of(*lines), fix="")
    if run.figures.progressed and (best := run.figures.scores.best):
        found = replace(found, best_step=best.step, best_ap=best.ap)
    return replace(found, notes=tuple(symptom.meaning for symptom in observed))


def _explain_scan(scan: Scan) -> Explanation:
    """Explain the log's last run, or the training before it if the last run is only an evaluation."""
    run, found = scan.run, explain_run(scan.run)
    if training := scan.training_before_evaluation:
        earlier = explain_run(training)
        if earlier.cause is not Cause.UNKNOWN or found.cause is Cause.UNKNOWN:
            run, found = training, earlier
    if scan.runs == 1:
        return found
    note = f"The log holds {scan.runs:,} runs. This diagnosis is for the run that starts at line {run.first_line:,}."
    return replace(found, runs=scan.runs, notes=(*found.notes, note))


def _diagnose(run: Run) -> Explanation:
    """Return the run's most likely cause of failure. The strongest evidence is checked first."""

    def verdict(cause: Cause, symptom: Symptom, fix: str | None = None) -> Explanation:
        fix = DEFAULT_FIXES[cause] if fix is None else fix
        return Explanation(cause, symptom.meaning, evidence_of(*symptom.lines), fix, run.finished)

    figures, rule = run.figures, _strongest_rule(run)
    weight = rule.weight if rule else Weight.STALL
    if diverged := figures.divergence():
        proven_at = run.matches[rule].lines[0] if rule and weight is Weight.PROOF else None
        if not proven_at or diverged.lines[-1][0] < proven_at[0]:
            return verdict(Cause.DIVERGED, diverged)
    if not run.error and weight <= Weight.HINT and (signs := list(figures.signs_of_no_learning())):
        return verdict(Cause.NOT_LEARNING, signs[0])
    if run.exit_line and run.is_before_first_step and weight is Weight.STALL:
        return verdict(Cause.BAD_CHECKPOINT, Symptom(phases.NOTHING_TO_TRAIN, (run.exit_line,)), "")
    if rule:
        return verdict(rule.cause, _symptom_of(rule, run), rule.fix)
    if run.phase_line and run.is_before_first_step:
        return verdict(Cause.UNKNOWN, Symptom(phases.STALLED[run.phase], (run.phase_line,)))
    if run.finished:
        lines = filter(None, [run.end or figures.step_line])
        at_step = f" at step {figures.step:,.0f}" if figures.step and not run.end else ""
        meaning = f"The run finished{at_step}, and shows no error."
        return verdict(Cause.UNKNOWN, Symptom(meaning, tuple(lines)), "")
    meaning = "No known cause of failure was found."
    if figures.step and not run.error:
        planned = f" of {figures.planned_steps:,.0f}" if figures.planned_steps else ""
        how = "was interrupted" if run.interrupted else "ends without an error"
        meaning += f" The run {how} at step {figures.step:,.0f}{planned}."
        if run.may_have_ended:
            meaning += " If you asked for that many steps, it has finished, because TF2 prints nothing at the end of a training."
    return verdict(Cause.UNKNOWN, Symptom(meaning, (run.error,) if run.error else ()))


def _strongest_rule(run: Run) -> Rule | None:
    """Return the matching rule of highest weight that the rest of the run does not contradict."""

    def rank(rule: Rule) -> tuple[int, int]:
        first, last = run.matches[rule].lines[0][0], run.matches[rule].lines[-1][0]
        # Prefer the first error, which tends to cause the rest, but the last sign of a stall.
        is_stall = rule.weight is Weight.STALL and not rule.on_cpu
        return -rule.weight, -last if is_stall else first

    return min((rule for rule in run.matches if _applies(rule, run)), key=rank, default=None)


def _applies(rule: Rule, run: Run) -> bool:
    """Tell whether a rule that matched still counts, given how the run went on."""
    if run.finished or (rule.colab_only and run.user_pressed_stop):
        return False
    if rule.weight > Weight.STALL:
        return True
    if run.error:
        return False
    if rule.at_any_step or not (run.figures.progressed or "evaluating" in run.marks):
        return True
    # A machine without a GPU prints the same lines, and its user needs no warning.
    return rule.on_cpu and ("gpu" in run.marks or run.figures.speed.is_slow)


def _symptom_of(rule: Rule, run: Run) -> Symptom:
    """Return the rule's meaning, with its log lines and those of other errors of the same cause."""
    lines = list(run.matches[rule].lines)
    for other, matches in run.matches.items():
        if other.cause is rule.cause and other.weight > Weight.STALL:
            lines += matches.lines
    meaning = rule.meaning.replace("{name}", quotable(run.matches[rule].quoted)).rstrip(".") + "."
    return Symptom(meaning, tuple(lines))
