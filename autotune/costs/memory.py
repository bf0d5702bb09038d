"""Work out which shapes (batch and input size) fit in memory, and with which reader buffers."""

import itertools
from collections.abc import Iterable, Sequence

from autotune.core.candidate import Buffers, Candidate, Shape
from autotune.core.limits import GPU_CONTEXT_BYTES, MemoryLimits
from autotune.core.trial import Outcome, Stage, Trial
from autotune.core.units import GIB, format_size
from autotune.costs.memory_model import MemoryModel, extrapolate_peak
from autotune.costs.reader import ReaderModel
from autotune.space.space import Space

WORTH_MEASURING = 1.15  # a rough prediction up to this multiple of the limit is still tried
_PREDICTION_ERROR = 1.04  # a training's predicted peak may be too high by this factor
_MAX_LOAD_TO_PRINT = 6  # above this multiple of the limit, an estimate is too rough to print
_UNMEASURED_BYTES = 1.3 * GIB  # the least that a probe of a small model uses
_MEASURED = (Outcome.OK, Outcome.DIVERGED)  # trials with these outcomes have a valid peak


class MemoryEstimate(MemoryModel):
    """Predicts memory from a search's trials, and says what is worth measuring next.

    A memory test is a trial of `Stage.FIT`. `fitted` has each shape that passed one in this run,
    with its buffers. Trials from `earlier` runs only improve the predictions.
    """

    def __init__(
        self,
        space: Space,
        reader: ReaderModel,
        limits: MemoryLimits,
        trials: Sequence[Trial],
        earlier: Iterable[Trial] = (),
    ) -> None:
        graph_sizes = ((t.candidate.batch_size, t.measured.graph_operations) for t in trials)
        super().__init__(reader, space.problem.generation.overhead, graph_sizes)
        self._space, self._limits = space, limits
        self._host_peaks: dict[Shape, float] = {}  # without the reader's buffers
        self._gpu_peaks: dict[Shape, float] = {}
        self._runtime_bytes = 0
        self._copied_bytes = 0  # a probe keeps a copy of its initial weights; a training does not
        self._correction_bytes = 0.0  # how far real trainings have exceeded their predictions
        # Each shape that ran out of memory, with its reader's bytes (0 if the GPU ran out).
        self._too_large: list[tuple[Shape, int]] = []
        self._attempts: dict[Shape, list[Trial]] = {}  # each shape's memory tests
        self._levels: dict[Shape, list[Buffers]] = {}
        self.fitted: dict[Shape, Buffers] = {}
        for trial in trials:
            is_confirmation = trial.stage is Stage.CONFIRM and not trial.measured.projected_bytes
            if trial.stage is Stage.FIT or is_confirmation:
                self._learn_from(trial)
        for trial in earlier if self.fitted else ():
            if trial.measured.ok and trial.candidate.shape not in self._attempts:
                self._record_peaks(trial)

    @property
    def has_measured(self) -> bool:
        return bool(self._host_peaks)

    def process_bytes(self, shape: Shape) -> float:
        return self._predict(self._host_peaks, self._runtime_bytes, shape) or _UNMEASURED_BYTES

    def model_bytes(self, shape: Shape) -> float:
        return max(0, self.process_bytes(shape) - self._copied_bytes - self._runtime_bytes)

    def training_bytes(self, shape: Shape, buffers: Buffers) -> float:
        return super().training_bytes(shape, buffers) - self._copied_bytes + self._correction_bytes

    def gpu_bytes(self, shape: Shape) -> float | None:
        return self._predict(self._gpu_peaks, GPU_CONTEXT_BYTES, shape)

    def _predict(self, peaks: dict[Shape, float], fixed_bytes: int, shape: Shape) -> float | None:
        tensor = self.reader.framing.tensor
        by_tensor = {tensor(known): peak for known, peak in peaks.items()}
        return extrapolate_peak(by_tensor, fixed_bytes, tensor(shape)) if peaks else None

    def load(self, shape: Shape, buffers: Buffers) -> float:
        """Return a training's predicted peak as a fraction of (the limit minus its headroom)."""
        host_load = self.training_bytes(shape, buffers) / self._limits.usable_host_bytes
        return max(host_load, self._limits.gpu_load(self.gpu_bytes(shape)))

    def known_too_large(self, shape: Shape, buffers: Buffers) -> bool:
        """Say whether a trial with no larger batch, image or buffers has run out of memory."""
        return any(
            shape.batch_size >= failed.batch_size
            and shape.pixels >= failed.pixels
            and self.reader.bytes(buffers, shape) >= failed_reader_bytes
            for failed, failed_reader_bytes in self._too_large
        )

    def levels(self, shape: Shape) -> list[Buffers]:
        """Return the user's reader buffers, followed by ever smaller ones."""
        if shape not in self._levels:
            self._levels[shape] = self.reader.levels(self._space.user.buffers, shape)
        return self._levels[shape]

    def might_fit(self, shape: Shape) -> bool:
        return shape in self.fitted or self.to_measure(shape) is not None

    def to_measure(self, shape: Shape) -> Buffers | None:
        """Return the largest buffers worth testing, or None if no test is left to run."""
        if shape in self.fitted:
            return None
        attempts, levels = self._attempts.get(shape, []), self.levels(shape)
        if not self.only_memory_can_fail(shape):  # a first crash or timeout is retried
            accidents = [trial for trial in attempts if trial.measured.outcome.accidental]
            return attempts[-1].candidate.buffers if accidents == attempts[-1:] else None
        tried = levels.index(attempts[-1].candidate.buffers) + 1 if attempts else 0
        for buffers in levels[tried:]:
            smallest = buffers == levels[-1]
            if self._host_peaks:
                rough = smallest and len(self._host_peaks) < 2 and shape not in self._host_peaks
                max_load = WORTH_MEASURING if rough else self._max_load(shape, buffers)
                promising = self.load(shape, buffers) <= max_load
            else:  # with nothing measured, keep the user's buffers unless they are far too large
                promising = smallest or self.probe_bytes(shape, buffers) <= self._limits.host_bytes
            if promising and not self.known_too_large(shape, buffers):
                return buffers
        return None

    def _max_load(self, shape: Shape, buffers: Buffers) -> float:
        """Return the highest `load` at which a shape counts as fitting.

        With its smallest buffers, the starting shape may have a load slightly over 1, since the
        prediction may be too high and the confirmation will measure the real peak.
        """
        last_chance = shape == self._space.start.shape and buffers == self.levels(shape)[-1]
        return _PREDICTION_ERROR if last_chance else 1

    def buffers_for(self, candidate: Candidate) -> Buffers | None:
        """Return the buffers that a candidate should train with, or None if it does not fit."""
        shape = candidate.shape
        first = self.fitted.get(shape, candidate.buffers)
        smaller = (buffers for buffers in self.levels(shape) if self.load(shape, buffers) <= 1)
        options = itertools.chain([first], smaller) if self.might_fit(shape) else ()
        return next((option for option in options if not self.known_too_large(shape, option)), None)

    def only_memory_can_fail(self, shape: Shape) -> bool:
        """Say whether only memory could rule the shape out: its last test had no other failure."""
        outcomes = [trial.measured.outcome for trial in self._attempts.get(shape, [])[-1:]]
        return all(outcome in _MEASURED or outcome.out_of_memory for outcome in outcomes)

    def refusal(self, shape: Shape) -> str:
        """Say why a shape was not used, completing a sentence that begins with the shape."""
        for last in (trial.measured for trial in self._attempts.get(shape, [])[-1:]):
            if last.outcome not in _MEASURED:
                failed = "ran out of memory" if last.outcome.out_of_memory else "did not run"
                return f"{failed}: {last.reason}"
        if self.might_fit(shape):
            return "is too slow to try in this budget"
        if self.load(shape, self.levels(shape)[-1]) <= 1:
            return "is at least as large as a shape that ran out of memory"
        return self.need(shape, self.levels(shape)[-1])

    def need(self, shape: Shape, buffers: Buffers) -> str:
        """Say how far a shape is over the limit, completing a sentence that begins with it."""
        limits, gpu, load = self._limits, self.gpu_bytes(shape), self.load(shape, buffers)
        if load > _MAX_LOAD_TO_PRINT:
            return "would need several times the memory limit"
        if gpu and limits.gpu_bytes and limits.gpu_load(gpu) >= load:
            return f"needs an estimated {format_size(limits.gpu_limit_for(gpu))} of GPU memory including headroom, but the limit is {format_size(limits.gpu_bytes)}"
        return f"needs an estimated {format_size(self.training_bytes(shape, buffers))}, which leaves too little headroom under the limit of {format_size(limits.host_bytes)}"

    def buffers_reason(self, shape: Shape) -> str:
        """Say why the user's reader buffers were reduced."""
        buffers = self._space.user.buffers
        if self.load(shape, buffers) <= 1:
            return "with your reader settings, training was predicted to leave too little headroom"
        return f"with your reader settings, {shape} {self.need(shape, buffers)}"

    def _learn_from(self, trial: Trial) -> None:
        """Update the predictions from a memory test or a confirmation, run in a new process."""
        shape, buffers, measured = trial.candidate.shape, trial.candidate.buffers, trial.measured
        is_probe = trial.stage is Stage.FIT
        if is_probe:
            self._attempts.setdefault(shape, []).append(trial)
            self._runtime_bytes = measured.runtime_host_bytes or self._runtime_bytes
        if measured.outcome is Outcome.GPU_OOM:
            self._too_large.append((shape, 0))
        elif measured.outcome is Outcome.HOST_OOM and is_probe:
            # The probe exceeded the whole limit, so new buffers must save more than the headroom.
            headroom = self._limits.host_bytes - self._limits.usable_host_bytes
            self._too_large.append((shape, self.reader.bytes(buffers, shape) - headroom))
        elif measured.outcome is Outcome.HOST_OOM:
            # If the real training used more than was predicted, raise every prediction by as much.
            self._too_large.append((shape, self.reader.bytes(buffers, shape)))
            predicted = self.training_bytes(shape, buffers)
            self._correction_bytes += max(0, (measured.peak_host_bytes or 0) - predicted)
        elif is_probe and measured.outcome in _MEASURED and measured.peak_host_bytes:
            self._record_peaks(trial)
            if self.load(shape, buffers) <= self._max_load(shape, buffers):
                self.fitted[shape] = buffers

    def _record_peaks(self, trial: Trial) -> None:
        measured, shape = trial.measured, trial.candidate.shape
        peak = (measured.peak_host_bytes or 0) - self.reader.bytes(trial.candidate.buffers, shape)
        self._host_peaks[shape] = max(peak, self._runtime_bytes, 1)
        self._copied_bytes = measured.weight_bytes or 0
        if measured.peak_gpu_bytes:
            self._gpu_peaks[shape] = measured.peak_gpu_bytes
