"""Goes through a log once, splits it into runs, and keeps what each run showed.

A long log repeats a few lines with different numbers. So the patterns are run only once on each
*template*, which is a line with every digit made 0. Most lines then cost one look-up in a cache.
"""

import functools
import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from autotune.diagnosis import phases
from autotune.diagnosis.explanation import MAX_EVIDENCE, Line
from autotune.diagnosis.log_figures import FIGURES, Figures
from autotune.diagnosis.log_reader import Batch
from autotune.diagnosis.log_rules import HARMLESS, Cause, Rule, Weight, line_pattern, rules
from autotune.diagnosis.phases import Phase

_MAX_TEMPLATES = 2000
_MAX_FRAMES = 100
_STEPS_AFTER_A_CRASH = 20  # Other replicas log a few more steps after one has died.
# Users choose round step counts, so a log that stops at a multiple of this may have finished.
_ROUND_STEPS = 500
_ZEROED = bytes.maketrans(b"123456789", b"0" * 9)

# A mark labels a line that shows an event, such as a run's start or a traceback. These patterns
# run on templates, in which every digit is 0, so write \d and never a literal digit.
_MARKS = {
    name: line_pattern(pattern)
    for name, pattern in {
        "start": r"Using MirroredStrategy with devices|overwriting train_steps|Forced number of epochs|Running training and evaluation locally|TensorFlow binary (is optimized|was not compiled)|^nohup: |(^|[$#>!] ?)python[\d.]* .{0,200}(model_main\w*|train)\.py +--",
        "reading": r"Reading unweighted datasets|Starting Session|Create CheckpointSaverHook",
        "end": r"Loss for final step|Finished training!|Exiting evaluation at step|Job completed successfully|finished with exit code \d\s*$",
        # TensorFlow prints this on exit, if it restored an optimizer that then took no step.
        "unused_optimizer": r"(in checkpoint|restored object): \(root\)\.optimizer",
        "waiting": r"Waiting for new checkpoint at",
        "evaluating": r"Found new checkpoint at|Finished eval step|Starting evaluation at|Performing evaluation on",
        "exported": r"Assets written to|SavedModel written to",
        "interrupt": r"^\s*(KeyboardInterrupt|\^C)",
        "outside_colab": r"(/home/|/Users/|/opt/conda/|\b[A-Za-z]:\\).{0,200}-packages",
        "gpu": r"Found device \d+ with properties|pciBusID|successful NUMA node read|Ignoring visible gpu device",
        "traceback": r"Traceback \(most recent call last\)",
        "chained": r"During handling of the above exception|The above exception was the direct cause",
        "ignored": r"Exception ignored in",
        "frame": r'File "?\S.{0,300}\.py("|:\d)|\.py:\d+ [\w<>]+( +\*+)?\s*$|\.py in [\w<]',
        "error": r"^\s*[\w.]*(Error|Exception)(:|\s*$)",
        **{phase.name: pattern for phase, pattern in phases.MARKS.items()},
    }.items()
}
_LOG_LIKE = re.compile(rb"\b(INFO|WARNING|ERROR)\b|\d\d:\d\d:\d\d|^\[ *\d+\.\d+\]|(?i:\bstep \d)")
_SCRIPT = re.compile(r'(model_main\w*|train|eval|export\w*)\.py", line \d+, in <module>|runpy')
# A traceback quotes source code, which may hold the text of an error that was not raised.
_SOURCE = line_pattern(r'^(\s+(raise|except|assert|return)\b|\s*File ".*, in [\w<>.]+\s*$)')
_INDENTED = line_pattern(r"^\s")


class _Parsed(NamedTuple):
    """Holds what the patterns found in a template, which is a line with every digit made 0."""

    marks: frozenset[str]  # keys of _MARKS
    rules: tuple[Rule, ...]  # the rules that a line with this template may match
    figures: tuple[tuple[str, slice], ...]  # each number's name, and its place in the line


@functools.cache
def _compiled() -> dict[Rule, tuple[re.Pattern[str], re.Pattern[str]]]:
    """Return each rule's pattern for templates and its pattern for lines, in order of precedence."""

    def zeroed(pattern: str) -> str:
        return re.sub(r"(\{[\d,]+\})|\d", lambda found: found[1] or "0", pattern)

    return {
        rule: (line_pattern(zeroed(rule.pattern)), line_pattern(rule.pattern))
        for rule in sorted(rules(), key=lambda rule: (not rule.on_cpu, -rule.weight))
    }


@functools.lru_cache(_MAX_TEMPLATES)
def _parse(template: bytes) -> _Parsed | None:
    """Run every pattern on a template. Returns None if none of them matches."""
    text = template.decode("latin-1").rstrip()  # one character for each byte
    if HARMLESS.search(text):
        return None
    figures = ((name, pattern.search(text)) for name, pattern in FIGURES.items())
    parsed = _Parsed(
        frozenset(name for name, pattern in _MARKS.items() if pattern.search(text)),
        tuple(rule for rule, (zeroed, _) in _compiled().items() if zeroed.search(text)),
        tuple((name, slice(*found.span(1))) for name, found in figures if found),
    )
    return parsed if any(parsed) else None


@dataclass
class Matches:
    """Holds the lines that matched one rule. `quoted` is what its pattern's group `name` matched."""

    quoted: str
    lines: list[Line]
    steps_since: int = 0  # the steps that were logged after the last of the lines


@dataclass
class Run:
    """Holds what a log shows about one start of a training or evaluation script."""

    first_line: int = 1
    figures: Figures = field(default_factory=Figures)
    matches: dict[Rule, Matches] = field(default_factory=dict)
    phase: Phase = Phase.IMPORTING
    phase_line: Line | None = None
    error: Line | None = None  # the last exception
    end: Line | None = None  # a line which says that the run has finished
    exit_line: Line | None = None  # a line which shows that the script exited by itself
    marks: set[str] = field(default_factory=set)  # the keys of _MARKS that its lines matched
    interrupted: bool = False
    script_failed: bool = False  # whether a traceback began at the script's top level
    knows_its_length: bool = True  # False if --num_train_steps may have overridden num_steps.

    @property
    def died(self) -> bool:
        return self.script_failed or any(rule.weight >= Weight.SYMPTOM for rule in self.matches)

    @property
    def finished(self) -> bool:
        reached_end = self.end or 0 < self.figures.planned_steps <= self.figures.step
        return bool(reached_end and self.figures.progressed and not (self.error or self.died))

    @property
    def may_have_ended(self) -> bool:
        """Whether the run may have finished at its last logged step, as TF2 never logs its end."""
        length_is_known = self.figures.planned_steps and self.knows_its_length
        ruled_out = length_is_known or self.error or self.died or self.interrupted
        return not ruled_out and self.figures.step > 0 and self.figures.step % _ROUND_STEPS == 0

    @property
    def only_evaluates(self) -> bool:
        """Whether the run evaluates or exports a checkpoint, and trains nothing."""
        evaluates = self.figures.scored or self.marks & {"waiting", "evaluating", "exported"}
        return bool(evaluates and not self.figures.step_line)

    @property
    def is_before_first_step(self) -> bool:
        crashed = self.error or (self.script_failed and not self.interrupted)
        return not (self.figures.progressed or self.only_evaluates or crashed)

    @property
    def user_pressed_stop(self) -> bool:
        """Whether a ^C came from the user. Colab also prints ^C when it kills a run for memory."""
        # An evaluation waits for new checkpoints until the user stops it.
        is_idle = self.only_evaluates and (self.figures.scored or "evaluating" not in self.marks)
        return "outside_colab" in self.marks or is_idle


class Scan:
    """Reads a log's lines. `run` is then the last run, and `runs` is how many there are."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self.run = self._previous = Run()
        self.runs = 1
        self.is_empty = True
        self._training: Run | None = None  # the last earlier run that was not just an evaluation
        self._has_log_lines = False
        self._frames: deque[str] = deque(maxlen=_MAX_FRAMES)  # of the latest traceback
        self._traceback_line = self._frame_line = -1
        self._chained = False  # whether the next traceback continues the one before
        self._ignoring = False  # whether the scan is inside an "Exception ignored in" report
        for numbers, lines in batches:
            self._scan(numbers, lines)

    @property
    def training_before_evaluation(self) -> Run | None:
        """The training before the last run, if the last run only evaluates and has no error."""
        run, training = self.run, self._training
        if not training or not run.only_evaluates or run.error:
            return None
        # If that training took no step, scores of a later step must come from a different training.
        scored_a_step = run.figures.scored and run.figures.evaluated_step != 0
        return training if training.figures.step_line or not scored_a_step else None

    @property
    def is_a_log(self) -> bool:
        run = self.run
        return bool(self._has_log_lines or run.figures.progressed or run.error or run.phase)

    def _scan(self, numbers: Iterable[int], lines: list[bytes]) -> None:
        self.is_empty = self.is_empty and not any(map(bytes.strip, lines))
        templates = [raw.translate(_ZEROED) for raw in lines]
        self._has_log_lines = self._has_log_lines or any(map(_LOG_LIKE.search, set(templates)))
        for number, raw, parsed in zip(numbers, lines, map(_parse, templates), strict=False):
            if parsed is None:
                continue
            line, (marks, candidates, figures) = (number, raw), parsed
            if marks or candidates:
                self._read(line, marks, candidates)
            for name, place in figures:
                value, run = float(raw[place]), self.run
                if name == "step" and (run.matches or run.error or value < run.figures.step):
                    self._before_step(value, number)
                self.run.figures.add(name, value, line)

    def _begin_run(self, number: int) -> None:
        self._training = self._training if self.run.only_evaluates else self.run
        self._previous, self.run = self.run, Run(number, Figures(self.run.figures.scores))
        self.runs += 1

    def _before_step(self, step: float, number: int) -> None:
        """Begin a new run if the steps start over. Otherwise drop the errors that the run survived."""
        run, before = self.run, self.run.figures.step
        if step < before / 2 or (run.died and (step < before or run.script_failed or not before)):
            self._begin_run(number)
            return
        run.error = None
        for rule, matches in list(run.matches.items()):
            matches.steps_since += 1
            grace_steps = _STEPS_AFTER_A_CRASH if rule.weight >= Weight.SYMPTOM else 0
            if matches.steps_since > grace_steps and not rule.on_cpu:
                del run.matches[rule]

    def _read(self, line: Line, marks: frozenset[str], candidates: tuple[Rule, ...]) -> None:
        """Act on a line's marks, and record the first of the candidate rules that it matches."""
        number, text = line[0], line[1].decode(errors="replace").rstrip()
        if "start" in marks:  # No traceback carries over from an earlier run.
            self._ignoring = False
            self._frames.clear()
        if self._ignoring or "ignored" in marks:  # Skip the errors that Python ignores on exit.
            self._ignoring = marks.isdisjoint(("error", "interrupt"))
            return
        is_source = number == self._frame_line + 1 and _INDENTED.match(text) and not marks
        if marks:
            self._follow_runs_and_tracebacks(line, text, marks)
            self._follow_progress(line, text, marks)
        if is_source or _SOURCE.match(text):
            return
        for rule in candidates:
            if (found := _compiled()[rule][1].search(text)) and self._fits_its_context(rule):
                quoted = found.groupdict().get("name") or found[0]
                matches = self.run.matches.setdefault(rule, Matches(quoted, []))
                matches.steps_since = 0
                shown = text[found.start() - 100 :] if found.start() > 200 else text
                is_new = all(shown.encode() != known for _, known in matches.lines)
                if is_new and len(matches.lines) < MAX_EVIDENCE:
                    matches.lines.append((number, shown.encode()))
                return

    def _fits_its_context(self, rule: Rule) -> bool:
        """Tell whether the earlier lines meet the rule's `after`, `within` or `under` condition."""
        if rule.after:
            earlier = (raw for matches in self.run.matches.values() for _, raw in matches.lines)
            return any(re.search(rule.after.encode(), raw) for raw in earlier)
        frames = list(self._frames)[-1:] if rule.within else self._frames
        wanted = rule.within or rule.under
        return not wanted or any(re.search(wanted, frame) for frame in frames)

    def _follow_runs_and_tracebacks(self, line: Line, text: str, marks: frozenset[str]) -> None:
        """Begin a new run where one starts, and keep the latest traceback's frames and error."""
        number, run = line[0], self.run
        has_history = run.died or run.error or run.end or run.interrupted or run.figures.progressed
        if ("start" in marks and has_history) or ("reading" in marks and run.died):
            self._begin_run(number)
        if "chained" in marks:
            self._chained = True
        if "traceback" in marks:
            self._traceback_line = -1 if self._chained else number
            self._chained = False
            self._frames.clear()
        if "frame" in marks:
            self._frames.append(text)
            self._frame_line = number
            if number == self._traceback_line + 1 and _SCRIPT.search(text):
                symptoms = {rule.cause for rule in run.matches if rule.weight is Weight.SYMPTOM}
                # After a crash or a kill, a new top-level traceback must be a new run's.
                if run.script_failed or Cause.HOST_OOM in symptoms:
                    self._begin_run(number - 1)
                self.run.script_failed = True
        if "error" in marks:
            # A launcher's traceback only says that the script failed, so undo the run it began.
            if "CalledProcessError" in text and self.run.first_line == self._traceback_line:
                self.run, self.runs = self._previous, max(1, self.runs - 1)
            self.run.error = line

    def _follow_progress(self, line: Line, text: str, marks: frozenset[str]) -> None:
        """Note what a line says about the run's phase, its machine and how it ended."""
        run = self.run
        ends = "end" in marks and not re.search(r"exit code [1-9]", text)
        if ends:
            run.end = line
        if "unused_optimizer" in marks or (ends and "exit code" in text and run.phase):
            run.exit_line = None if run.interrupted else run.exit_line or line
        phase = max((phase for phase in phases.MARKS if phase.name in marks), default=None)
        if phase and phase >= run.phase:
            run.phase, run.phase_line = phase, line
        if "evaluating" in marks or (phase and phase > Phase.READING):  # The run has moved on.
            for stall in [r for r in run.matches if r.weight is Weight.STALL and not r.on_cpu]:
                del run.matches[stall]
            run.exit_line = None
        run.marks |= marks
        run.interrupted |= "interrupt" in marks
