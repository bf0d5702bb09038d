"""Find the likely cause of a training's death in its log."""

import codecs
import io
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from autotune.check.log_rules import ADVICE, HARMLESS, RULES, Cause, Rule, Weight
from autotune.core.trial import EXPLOSION_FACTOR

_EVIDENCE_LINES = 5
_EVIDENCE_CHARACTERS = 300
_MAX_LINE_CHARACTERS = 4000
_CLEARLY_EXPLODED = 1e9  # above the highest healthy start that was measured, 1e8

_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_QUOTED_SOURCE = re.compile(r"\s+(raise|except|assert|return)\b|\s+File \"")
_LOSS = re.compile(
    r"(?i)(?:total_loss'?\"?|(?<![\w/])loss)\s*[=:]\s*(?:np\.float\d+\()?"
    r"(-?(?:nan|inf|\d+(?:\.\d*)?(?:e[+-]?\d+)?))"
)
_PART_LOSS_NOT_FINITE = re.compile(r"(?i)_loss'?\"?\s*[=:]\s*(?:np\.float\d+\()?-?(nan|inf)\b")


@dataclass(frozen=True)
class Evidence:
    line: int
    text: str


@dataclass(frozen=True)
class Explanation:
    cause: Cause
    meaning: str
    evidence: tuple[Evidence, ...]

    @property
    def advice(self) -> str:
        return f"{self.meaning} {ADVICE[self.cause]}"


def read_lines(buffered: io.BufferedReader) -> Iterator[str]:
    """In constant memory, and also from the UTF-16 that PowerShell's `>` writes."""
    start = buffered.peek(4)[:4]
    if start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        codec = "utf-16"
    else:
        codec = "utf-16-le" if start[1::2] == b"\0\0" else "utf-8-sig"
    text = io.TextIOWrapper(buffered, encoding=codec, errors="replace")
    while line := text.readline(_MAX_LINE_CHARACTERS):
        tail = line
        while tail and not tail.endswith("\n"):
            tail = text.readline(_MAX_LINE_CHARACTERS)
        yield line


class _Losses:
    """A run that ends far above its own start has exploded. A spike that passed has not."""

    def __init__(self) -> None:
        self._start: tuple[float, Evidence] | None = None
        self._lowest = math.inf
        self._bad: list[Evidence] = []
        self._meaning = ""

    def see(self, evidence: Evidence, line: str) -> None:
        found = _LOSS.search(line) or _PART_LOSS_NOT_FINITE.search(line)
        if not found:
            return
        loss = abs(float(found[1]))
        self._start = self._start or (loss, evidence)
        self._lowest = min(self._lowest, loss)
        # A start of 1e8 that fell to 1 must not hide a later rise to 1e6.
        bar = EXPLOSION_FACTOR * max(1.0, min(self._start[0], 100 * self._lowest))
        if loss <= min(bar, _CLEARLY_EXPLODED):
            self._bad.clear()
            return
        if not self._bad:
            self._meaning = (
                "The loss exploded." if math.isfinite(loss) else "The loss became NaN or infinite."
            )
        if len(self._bad) < 3:
            self._bad.append(evidence)

    def explanation(self) -> Explanation | None:
        if not self._bad or not self._start:
            return None
        return Explanation(
            Cause.DIVERGED, self._meaning, tuple(dict.fromkeys((self._start[1], *self._bad)))
        )


def explain(lines: Iterable[str]) -> Explanation:
    signs: dict[Rule, list[Evidence]] = {}
    losses = _Losses()
    last_error: tuple[Evidence, ...] = ()
    for number, raw in enumerate(lines, start=1):
        line = _COLOURS.sub("", raw[:_MAX_LINE_CHARACTERS]).rstrip()
        if HARMLESS.search(line) or _QUOTED_SOURCE.match(line):
            continue
        shown = "".join(filter(str.isprintable, line.strip()[:_EVIDENCE_CHARACTERS]))
        evidence = Evidence(number, shown)
        losses.see(evidence, line)
        if rule := next((rule for rule in RULES if rule.pattern.search(line)), None):
            kept = signs.setdefault(rule, [])
            if len(kept) < _EVIDENCE_LINES and all(shown != earlier.text for earlier in kept):
                kept.append(evidence)
        elif re.match(r"[\w.]*(Error|Exception)\b", line):
            last_error = (evidence,)

    # Among equals the earliest sign wins, since later failures tend to follow from it.
    chosen = min(signs, key=lambda rule: (-rule.weight, signs[rule][0].line), default=None)
    diverged = losses.explanation()
    if diverged and (
        chosen is None
        or chosen.weight < Weight.PROOF
        or diverged.evidence[-1].line < signs[chosen][0].line
    ):
        return diverged
    if chosen is None:
        return Explanation(
            Cause.UNKNOWN, "No known cause of failure shows in this log.", last_error
        )
    agreeing = [
        found for rule, kept in signs.items() if rule.cause is chosen.cause for found in kept
    ]
    strongest = list(dict.fromkeys(signs[chosen] + agreeing))[:_EVIDENCE_LINES]
    return Explanation(chosen.cause, chosen.meaning, tuple(sorted(strongest, key=lambda e: e.line)))
