"""Find which shapes fit, each in a fresh process, and with which reader buffers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from autotune.core.candidate import Buffers, Candidate, Shape
from autotune.core.trial import Outcome, Stage, Trial
from autotune.core.units import GIB, format_size
from autotune.probe.limits import GPU_CONTEXT_BYTES, Limits
from autotune.search import memory_model
from autotune.search.lab import Lab
from autotune.search.space import Space

WORTH_MEASURING = 1.15  # how far over its limit a prediction may be, and still be tried
_PREDICTION_ERROR = 1.04  # an allowance for how much too high the library's peak is predicted
_BEYOND_PREDICTION = 6  # so far past what could be measured, a figure would be false precision
_UNMEASURED_BYTES = 1.3 * GIB  # the least that a probe of a small model holds
_FIT_STEPS = 24
_FIT_SECONDS = 5.0
_FITTING_SLACK = 2  # so that a start that runs late still leaves time for the probe that it is for


@dataclass(frozen=True)
class Refusal:
    """`shape` cannot be used. `reason` completes a sentence that begins with the shape."""

    reason: str
    for_memory: bool


class Fitter:
    def __init__(self, lab: Lab, space: Space, limits: Limits) -> None:
        self._lab = lab
        self._space = space
        self._limits = limits
        self._reader = lab.materials.reader
        self._correction_bytes = 0.0
        self._host: dict[Shape, float] = {}  # a probe's peak, the reader aside
        self._gpu: dict[Shape, float] = {}
        self._runtime_bytes = 0
        self._copied_bytes = 0  # a probe keeps its initial weights, and the library does not
        self._too_large: list[tuple[Shape, int]] = []  # with the reader's bytes, 0 for the GPU
        self.fitted: dict[Shape, Buffers] = {}
        self.refused: dict[Shape, Refusal] = {}
        lab.listen(self._learn_from)

    @property
    def has_measured(self) -> bool:
        return bool(self._host)

    def probe_bytes(self, shape: Shape, buffers: Buffers) -> float:
        own = self._predict(self._host, self._runtime_bytes, shape) or _UNMEASURED_BYTES
        return own + self._reader.bytes(buffers, shape)

    def _predict(self, peaks: dict[Shape, float], fixed_bytes: int, shape: Shape) -> float | None:
        tensor = self._space.framing.tensor
        measured = {tensor(known): peak for known, peak in peaks.items()}
        return memory_model.predict(measured, fixed_bytes, tensor(shape)) if peaks else None

    def library_bytes(self, shape: Shape, buffers: Buffers) -> float:
        probe = self.probe_bytes(shape, buffers) - self._copied_bytes
        model = max(0, probe - self._reader.bytes(buffers, shape) - self._runtime_bytes)
        loop = self._lab.costs.loop
        more = (
            loop.more_bytes
            + loop.more_bytes_per_image * shape.batch_size
            + loop.more_share_of_model * model
        )
        return probe + more + self._correction_bytes

    def gpu_bytes(self, shape: Shape) -> float | None:
        return self._predict(self._gpu, GPU_CONTEXT_BYTES, shape)

    def load(self, shape: Shape, buffers: Buffers) -> float:
        """The predicted peak of a real training, as a share of what the headroom leaves."""
        host_load = self.library_bytes(shape, buffers) / self._limits.usable_host_bytes
        return max(host_load, self._limits.gpu_load(self.gpu_bytes(shape)))

    def levels(self, shape: Shape) -> list[Buffers]:
        return self._reader.levels(self._space.user.buffers, shape)

    def seconds_to_fit(self, shape: Shape) -> float:
        """Beyond its worker's start, which the probe after it would have to pay too."""
        return 0.0 if shape in self.fitted else _FITTING_SLACK * _FIT_SECONDS

    def might_fit(self, shape: Shape) -> bool:
        return shape in self.fitted or (
            shape not in self.refused and any(self._worth_trying(shape))
        )

    def need(self, shape: Shape, buffers: Buffers) -> str:
        """In words, against the limit."""
        limits, gpu = self._limits, self.gpu_bytes(shape)
        if self.load(shape, buffers) > _BEYOND_PREDICTION:
            return "would need several times the memory that it may have"
        if gpu and limits.gpu_bytes and limits.gpu_load(gpu) >= self.load(shape, buffers):
            return f"needs about {format_size(gpu)} of GPU memory, too much for the limit of {format_size(limits.gpu_bytes)} with its headroom"
        return f"needs about {format_size(self.library_bytes(shape, buffers))}, too much for the limit of {format_size(limits.host_bytes)} with its headroom"

    def fit(self, candidate: Candidate, within: float) -> Candidate | None:
        """The candidate with the most generous buffers that fit, or None. See `refused` for why."""
        shape, budget = candidate.shape, self._lab.costs.budget
        ends = budget.elapsed + within
        if shape not in self.fitted and shape not in self.refused:
            last = None
            for buffers in self._worth_trying(shape):
                last = self._measure(replace(candidate, buffers=buffers), ends - budget.elapsed)
                if (
                    last.measured.outcome.accidental
                    and ends - budget.elapsed > self._lab.costs.cold_start(shape)
                ):
                    last = self._measure(last.candidate, ends - budget.elapsed)
                if shape in self.fitted or not (
                    last.measured.ok or last.measured.outcome.out_of_memory
                ):
                    break
            if shape not in self.fitted:
                self.refused[shape] = self._refusal(shape, last)
        return replace(candidate, buffers=self.fitted[shape]) if shape in self.fitted else None

    def correct(self, confirmation: Trial) -> None:
        """A confirmation held more than was predicted: raise every prediction by as much."""
        shape, buffers = confirmation.candidate.shape, confirmation.candidate.buffers
        measured, reader = confirmation.measured, self._reader.bytes(buffers, shape)
        if (
            measured.outcome is Outcome.GPU_OOM
            or self._limits.gpu_load(measured.peak_gpu_bytes) > 1
        ):
            self._too_large.append((shape, 0))
        else:
            self._too_large.append((shape, reader))
            self._correction_bytes += max(
                0, (measured.peak_host_bytes or 0) - self.library_bytes(shape, buffers)
            )

    def known_too_large(self, shape: Shape, buffers: Buffers) -> bool:
        reader = self._reader.bytes(buffers, shape)
        return any(
            shape.batch_size >= failed.batch_size
            and shape.pixels >= failed.pixels
            and reader >= failed_reader
            for failed, failed_reader in self._too_large
        )

    def _worth_trying(self, shape: Shape) -> Iterator[Buffers]:
        """Lazily, since each measurement corrects the prediction for the next level."""
        levels = self.levels(shape)
        for buffers in levels:
            leanest = buffers == levels[-1]
            if self._host:
                rough = leanest and len(self._host) < 2 and shape not in self._host
                most = WORTH_MEASURING if rough else self._most_load(shape, buffers)
                hopeful = self.load(shape, buffers) <= most
            else:  # the user's settings are not given up on a guess, unless it is far over
                hopeful = leanest or self.probe_bytes(shape, buffers) <= self._limits.host_bytes
            if hopeful and not self.known_too_large(shape, buffers):
                yield buffers

    def _most_load(self, shape: Shape, buffers: Buffers) -> float:
        """The user's shape is not given up on a close call. The confirmation decides that."""
        last_chance = shape == self._space.start.shape and buffers == self.levels(shape)[-1]
        return _PREDICTION_ERROR if last_chance else 1

    def recall(self, earlier: Iterable[Trial]) -> None:
        """An earlier run's peaks sharpen the predictions. Whether a shape fits is measured anew."""
        peaks: dict[Shape, Trial] = {
            trial.candidate.shape: trial
            for trial in earlier
            if trial.stage is Stage.FIT and trial.measured.ok and trial.measured.peak_host_bytes
        }
        for shape in peaks.keys() - self._host.keys():
            self._note_peaks(peaks[shape])
            self._lab.costs.learn_from(peaks[shape])

    def _measure(self, candidate: Candidate, within: float) -> Trial:
        gentle = self._space.gentle(candidate)
        return self._lab.try_out(gentle, Stage.FIT, _FIT_STEPS, _FIT_SECONDS, within)

    def _learn_from(self, trial: Trial) -> None:
        """Of any driver's."""
        if trial.stage is not Stage.FIT:
            return
        shape, buffers = trial.candidate.shape, trial.candidate.buffers
        measured, reader = trial.measured, self._reader.bytes(buffers, shape)
        self._runtime_bytes = measured.runtime_host_bytes or self._runtime_bytes
        if measured.outcome is Outcome.GPU_OOM:
            self._too_large.append((shape, 0))
        elif measured.outcome is Outcome.HOST_OOM:
            # It passed the limit itself, so a reader that frees less than the headroom is no cure.
            headroom = self._limits.host_bytes - self._limits.usable_host_bytes
            self._too_large.append((shape, reader - headroom))
        elif measured.outcome in (Outcome.OK, Outcome.DIVERGED) and measured.peak_host_bytes:
            self._note_peaks(trial)
            if self.load(shape, buffers) <= self._most_load(shape, buffers):
                self.fitted[shape] = buffers

    def _note_peaks(self, trial: Trial) -> None:
        measured, shape = trial.measured, trial.candidate.shape
        reader = self._reader.bytes(trial.candidate.buffers, shape)
        self._host[shape] = max((measured.peak_host_bytes or 0) - reader, self._runtime_bytes, 1)
        self._copied_bytes = measured.weight_bytes or 0
        if measured.peak_gpu_bytes:
            self._gpu[shape] = measured.peak_gpu_bytes

    def _refusal(self, shape: Shape, last: Trial | None) -> Refusal:
        if last and last.measured.outcome.out_of_memory:
            return Refusal(f"ran out of memory: {last.measured.reason}", True)
        if last and last.measured.outcome not in (Outcome.OK, Outcome.DIVERGED):
            return Refusal(f"did not run: {last.measured.reason}", False)
        leanest = self.levels(shape)[-1]
        if self.load(shape, leanest) <= 1:
            return Refusal("is no smaller than a shape that ran out of memory", True)
        return Refusal(self.need(shape, leanest), True)
