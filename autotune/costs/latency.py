"""Predict whether a candidate's inference keeps to the latency limit, from a search's trials."""

import statistics
from collections.abc import Hashable, Iterable

from autotune.core.candidate import Candidate
from autotune.core.trial import Stage, Trial


class LatencyEstimate:
    """Holds the inference times that were measured on one CPU thread."""

    def __init__(self, trials: Iterable[Trial], limit_seconds: float | None) -> None:
        self._limit_seconds = limit_seconds
        self._timed = [trial for trial in trials if trial.measured.latency_seconds]

    def seconds(self, candidate: Candidate) -> float | None:
        """Return the median measured latency.

        If a limit is set, return the first measurement, so that later timings cannot change whether
        the candidate passes.
        """
        own = [t for t in self._timed if _model(t.candidate) == _model(candidate)]
        own = [t for t in own if t.candidate.resolution == candidate.resolution]
        times = [t.measured.latency_seconds or 0 for t in (own[:1] if self._limit_seconds else own)]
        return statistics.median(times) if times else None

    def is_untested(self, candidate: Candidate) -> bool:
        return bool(self._limit_seconds) and self.seconds(candidate) is None

    def is_too_slow(self, candidate: Candidate) -> bool:
        """Say whether the latency is over the limit.

        For a resolution that was not timed, use a lower bound. It is no faster than a smaller
        resolution, and it takes no less time per pixel than a larger resolution.
        """
        if not self._limit_seconds:
            return False
        pixels = candidate.resolution.pixels
        lower_bounds = (
            (t.measured.latency_seconds or 0) * min(1, pixels / t.candidate.resolution.pixels)
            for t in self._timed
            if t.stage is Stage.LATENCY and _model(t.candidate) == _model(candidate)
        )
        return (self.seconds(candidate) or max(lower_bounds, default=0)) > self._limit_seconds


def _model(candidate: Candidate) -> Hashable:
    """Return the settings other than the resolution that inference time depends on."""
    fields = frozenset(item for item in candidate.items() if item[0].startswith("model."))
    return candidate.pad_to_max_dimension, fields
