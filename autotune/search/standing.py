"""Where a search stands. It is kept current, so that an interrupt can give the best so far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from autotune.core.candidate import Candidate
from autotune.core.finding import Finding, Severity
from autotune.core.result import Champion, Gain
from autotune.core.trial import Trial
from autotune.search.exam import Entry, Exam
from autotune.store import formats


def settings(candidate: Candidate) -> dict[str, str]:
    """Each setting that a change can name, with its value in words."""
    return {
        "batch_size": str(candidate.batch_size),
        "resolution": candidate.shape.resolution,
        "pad_to_max_dimension": str(candidate.padded).lower(),
        "augmentations": ", ".join(candidate.augmentations) or "none",
        "optimizer": candidate.optimizer,
        "learning_rate": f"{candidate.learning_rate:g}",
        "epsilon": "none" if candidate.epsilon is None else f"{candidate.epsilon:g}",
        "decay": f"{candidate.decay:g}",
        **{name: str(value) for name, value in vars(candidate.buffers).items()},
    }


@dataclass(frozen=True)
class Choice:
    """A candidate, why each of its settings is not the user's, and the trial that scored it."""

    candidate: Candidate
    reasons: Mapping[str, str] = field(default_factory=dict)
    trial: Trial | None = None

    def changed(self, candidate: Candidate, reason: str, trial: Trial | None = None) -> "Choice":
        before, after = settings(self.candidate), settings(candidate)
        reasons = {name: reason for name in after if after[name] != before[name]}
        if "batch_size" in reasons and "learning_rate" in reasons:
            earlier = self.reasons.get("learning_rate")
            scaled = f"scaled from batch {before['batch_size']} to {after['batch_size']}"
            reasons["learning_rate"] = f"{earlier}; then {scaled}" if earlier else scaled
        if "pad_to_max_dimension" in reasons:
            reasons["pad_to_max_dimension"] = "a batch needs images of one size"
        return Choice(candidate, {**self.reasons, **reasons}, trial)


@dataclass
class Standing:
    """`history` holds every choice so far. Its first is the least change that fits.

    All of it is stored before each trial. That is what a resumed search goes on from, and what
    other drivers work to.
    """

    history: list[Choice] = field(default_factory=list)
    settled: int = 1  # the choices that were made before the rate's turn
    stages_done: list[str] = field(default_factory=list)
    exam: Exam | None = None
    offers: list[Entry] = field(default_factory=list)  # what other drivers can help with
    takes_proposals: bool = False  # whether they may add candidates of their own
    users_batch_fits: bool = True
    baseline: Trial | None = None
    no_baseline: str = "there was no time to run it"
    champion: Champion | None = None  # the reigning winner, when the search began
    reigning: Choice | None = None  # the same, if it still fits, with its new trial
    dethroned: str | None = None  # why the champion was replaced
    unresolved: str | None = None  # why accuracy could not be told
    gain: Gain | None = None
    confirmation: Trial | None = None
    unconfirmed: str = "there was no time left"
    infeasible: str = ""
    projected_bytes: int | None = None
    evaluation_bytes: int | None = None
    findings: list[Finding] = field(default_factory=list)

    @property
    def choice(self) -> Choice:
        return self.history[-1]

    @property
    def incumbent(self) -> Trial | None:
        """What a new winner has to beat on a fresh seed."""
        trial = self.reigning.trial if self.reigning else self.baseline
        return trial if trial and trial.scored_in_full else None

    @property
    def champion_leads(self) -> bool:
        return bool(self.champion and self.champion.candidate.learns_like(self.choice.candidate))

    def warn(self, message: str) -> None:
        self.findings.append(Finding(Severity.WARNING, message))

    def as_json(self) -> Any:
        """Trials are stored apart, and named here by their numbers."""
        converter = formats.converter()
        converter.register_unstructure_hook(Trial, lambda trial: trial.number)
        return converter.unstructure(self)

    def restore(self, document: Any, trials: Sequence[Trial]) -> None:
        converter = formats.converter()
        converter.register_structure_hook(Trial, lambda number, _: trials[number])
        vars(self).update(vars(converter.structure(document, Standing)))
