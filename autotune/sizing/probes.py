"""Measure a config's memory at chosen shapes (a batch size and an image size), each in a new worker."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from autotune.check.inspected import Reader
from autotune.core.candidate import Buffers, Shape, Size
from autotune.core.errors import InputError
from autotune.core.files import write_text
from autotune.core.finding import Finding, Severity
from autotune.core.progress import Progress
from autotune.core.spelling import option_name
from autotune.core.units import GIB, format_size
from autotune.costs.memory_model import Footprint, FootprintModel
from autotune.costs.reader import ReaderModel, reader_of
from autotune.pipeline.document import Document
from autotune.runtime import host
from autotune.runtime.limits import Limits
from autotune.runtime.session import OutOfMemoryError, WorkerSession
from autotune.runtime.worker_process import Launch
from autotune.sizing import shapes
from autotune.sizing.gpus import GpuFit
from autotune.sizing.needs import GpuCheck
from autotune.space import knobs
from autotune.space.space import Space
from autotune.worker import messages

_TIMEOUT_SECONDS = 1800.0
_EVALUATED_IMAGES = 3
# Larger tensors are not measured: they make a step slow on a CPU, and extrapolation does not need them.
_ENOUGH_TENSOR_BYTES = 1.5 * GIB
_PARALLEL_READING = ("num_parallel_batches", "num_prefetch_batches", "num_readers")


@dataclass
class Probes:
    """Runs the measurements of `autotune estimate`, and collects their footprints and findings.

    Probes use the smallest reader buffers, because the reader's memory can be calculated. They pad
    their images, so that a batch's height and width do not depend on which records it holds.
    """

    config: Document
    space: Space
    launch: Launch
    limits: Limits
    progress: Progress
    findings: list[Finding]
    footprints: list[Footprint] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.reader = reader_of(self.space, host.usable_cores())
        framing, buffers = self.reader.framing, self.space.user.buffers
        padded = replace(framing, always_padded=framing.keeps_ratio)
        self._padded_reader = replace(self.reader, framing=padded)
        self._buffers = replace(buffers, **dict.fromkeys(vars(buffers), 1))
        self._on_cpu = Limits(self.limits.host_bytes, cpu=True)

    def report(self, severity: Severity, message: str) -> None:
        self.findings.append(Finding(severity, message))
        self.progress.finding(self.findings[-1])

    def measure_small_shapes(self, sizes: Sequence[Size]) -> None:
        """Fill `footprints` with enough shapes to extrapolate to the last of `sizes`."""
        can_batch, limit = self.reader.framing.can_batch, format_size(self.limits.host_bytes)
        fix = f"Raise {option_name('host_memory')}, or free some memory"
        failures = []

        def measure(shape: Shape) -> bool:
            try:
                self.footprints.append(self._measure_step(shape, self._on_cpu))
            except OutOfMemoryError as error:
                failures.append(f"even {shape} cannot be measured in {limit}: {error}")
                return False
            return True

        shapes.measure_growing_shapes(sizes, can_batch, self._has_room, measure)
        if not self.footprints:
            raise InputError.of(f"{failures[-1]}. {fix}")
        if not shapes.is_enough([f.shape for f in self.footprints], sizes[-1], can_batch):
            message = (
                f"too few shapes could be measured in {limit}, so the figures are rough. {fix}"
            )
            self.report(Severity.WARNING, message)

    def check_on_gpu(self, fit: GpuFit) -> Iterator[GpuCheck]:
        """Run a step on the first GPU, if any, with up to two retries at half the batch size."""
        if not self.limits.gpus:
            return
        limits = replace(self.limits, gpus=self.limits.gpus[:1])
        first = max(min(fit.largest_batch(limits, fit.wanted.size), fit.wanted.batch_size), 1)
        for batch_size in filter(None, (first, first // 2, first // 4)):
            shape = fit.wanted.at_batch(batch_size)
            check = GpuCheck(limits.gpus[0].name, batch_size, self._model().model_bytes(shape))
            try:
                step = self._measure_step(shape, limits)
            except OutOfMemoryError:
                yield check
            else:
                host_bytes = step.host_bytes - step.reader_bytes
                yield replace(check, allocator_bytes=step.allocator_bytes, host_bytes=host_bytes)
                return

    def measure_evaluation(
        self, shape: Shape, validation: Reader, wanted: Shape
    ) -> tuple[Footprint, int]:
        """Return an evaluation's footprint at `shape`, and the validation reader's bytes at `wanted`."""
        data, settings = validation.scanned.summary, self.config.get(validation.path)
        config = self._config_for(shape).set(("eval_config", "use_moving_averages"), False)
        for name in _PARALLEL_READING:
            config = config.set((*validation.path, name), 1)

        def reader_bytes(reader: ReaderModel, buffers: Buffers, at: Shape) -> int:
            return replace(reader, data=data, planned_images=data.total_records).bytes(buffers, at)

        shape, every = shape.at_batch(1), max(1, data.total_records // _EVALUATED_IMAGES)
        probe_reader = reader_bytes(self._padded_reader, Buffers(0, 1, 1, 1), shape)
        what = f"the evaluation at {shape.size}"
        footprint = self._measure(what, config, shape, probe_reader, self._on_cpu, every)
        shuffled = min(settings.shuffle_buffer_size * settings.shuffle, data.total_records)
        parallelism = {name: getattr(settings, name) for name in _PARALLEL_READING}
        return footprint, reader_bytes(self.reader, Buffers(shuffled, **parallelism), wanted)

    def _model(self) -> FootprintModel:
        overhead = self.space.problem.generation.overhead
        return FootprintModel(self.footprints, self._padded_reader, overhead)

    def _has_room(self, shape: Shape) -> bool:
        model = self._model()
        fits = model.probe_bytes(shape, self._buffers) <= self.limits.usable_host_bytes
        return fits and model.model_bytes(shape) <= _ENOUGH_TENSOR_BYTES

    def _config_for(self, shape: Shape) -> Document:
        padded = self.reader.framing.keeps_ratio
        candidate = self.space.user.but(buffers=self._buffers, pad_to_max_dimension=padded)
        return knobs.with_candidate(self.config, candidate.with_shape(shape))

    def _measure_step(self, shape: Shape, limits: Limits) -> Footprint:
        what = f"{shape} on the {limits.gpus[0].name}" if limits.gpus else str(shape)
        reader_bytes = self._padded_reader.bytes(self._buffers, shape)
        return self._measure(what, self._config_for(shape), shape, reader_bytes, limits)

    def _measure(
        self, what: str, config: Document, shape: Shape, reader: int, limits: Limits, every: int = 0
    ) -> Footprint:
        """Return the footprint of a few training steps, or of evaluating one in `every` images.

        `what` names the measurement in messages, and `reader` is the input reader's bytes.
        """
        self.progress.stage(f"Measuring {what}")
        # Before TensorFlow 2.6, the allocator's statistics can only be read from its log.
        variables = {"TF_CPP_MIN_LOG_LEVEL": "0", **({} if limits.gpus else messages.POOLED_CPU)}
        started = time.monotonic()
        with WorkerSession(self.launch.with_environment(**variables), limits) as session:
            write_text(path := session.folder / "pipeline.config", config.text)
            job = messages.Weigh(str(path), every)
            try:
                result = session.run(job, what, timeout_seconds=_TIMEOUT_SECONDS)
            except OutOfMemoryError as error:  # this is expected, so the log is not kept
                self.progress.say(f"There is not enough memory to run {what}: {error.reason}")
                raise OutOfMemoryError(str(error.reason), error.reason) from None
        (measured,) = result.events_of(messages.Weighed)
        self.progress.say(
            f"Measured {what}: the tensors took {format_size(measured.peak_bytes)}, and the whole process {format_size(result.peak_host_bytes)}"
        )
        return Footprint(
            *shape,
            pixels=self._padded_reader.framing.tensor(shape).pixels,
            allocator_bytes=measured.peak_bytes,
            state_bytes=measured.state_bytes,
            weight_bytes=measured.weight_bytes,
            host_bytes=result.peak_host_bytes,
            reader_bytes=reader,
            seconds=round(time.monotonic() - started, 1),
            graph_operations=measured.graph_operations,
        )
