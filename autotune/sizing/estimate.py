"""Run `autotune estimate`: measure small batches and image sizes, and extrapolate to the config's."""

from dataclasses import replace
from pathlib import Path

from autotune.check.inspected import Reader
from autotune.core.candidate import Shape
from autotune.core.errors import AutotuneError, InputError
from autotune.core.files import scratch_folder
from autotune.core.finding import Finding, Severity
from autotune.core.progress import Progress
from autotune.core.spelling import option_name
from autotune.costs.memory_model import FootprintModel
from autotune.pipeline.knobs import BATCH_SIZE
from autotune.pipeline.sizes import size_rule
from autotune.prepare import preflight
from autotune.runtime import limits as memory_limits
from autotune.runtime.session import prepare_workers
from autotune.sizing import report, shapes
from autotune.sizing.gpus import GpuFit
from autotune.sizing.needs import Evaluation, Needs, gpu_range, savings
from autotune.sizing.probes import Probes
from autotune.space.problem import Problem
from autotune.space.space import Space

# Advise `shrink` if images have over this many times the model's input pixels. Its default leaves 4.
_OVERSIZED = 8


def estimate(
    source: preflight.Source,
    batch_size: int | None,
    memory: memory_limits.Request,
    progress: Progress,
    out: Path | None,
) -> Needs:
    """Estimate the memory that a config needs. `memory` limits the measurements, not the answer."""
    limits = memory_limits.resolve(memory)
    trainer = preflight.trainer_for(source, progress)
    with scratch_folder() as scratch:
        inspection = preflight.inspect_source(source, trainer, scratch, progress)
        launch, limits = prepare_workers(trainer, inspection.generation, limits)
        findings = [*limits.findings, *preflight.findings_for_training(inspection, trainer)]
        assert inspection.train is not None
        data = inspection.train.scanned.summary
        asked = inspection.config.set(BATCH_SIZE, batch_size or inspection.config.get(BATCH_SIZE))
        space = Space(Problem(asked, data, inspection.generation))
        wanted, framing = space.user.shape, space.problem.framing
        if framing.padded(2) and not framing.always_padded:
            message = "the figures for batches above 1 assume `pad_to_max_dimension: true` in the resizer. Without it, images of different shapes cannot form a batch"
            findings.append(Finding(Severity.NOTE, message))
        if wanted.batch_size > 1 and not framing.can_batch:
            message = f"this resizer gives images of different sizes, which cannot form a batch of {wanted.batch_size}. Set {option_name('batch_size')} to 1, or use a fixed_shape_resizer"
            raise InputError.of(message, source.pipeline)
        if out:  # fail now, rather than after minutes of measuring
            out.mkdir(parents=True, exist_ok=True)
        for finding in findings:
            progress.finding(finding)
        config = preflight.runnable(inspection, scratch)
        probes = Probes(config, space, launch, limits, progress, findings)
        needs = _needs(probes, wanted, inspection.evaluation)
    return report.write(needs, out) if out else needs


def _needs(probes: Probes, wanted: Shape, validation: Reader | None) -> Needs:
    problem, buffers, reader = probes.space.problem, probes.space.user.buffers, probes.reader
    sizes = shapes.sizes_up_to(wanted.size, size_rule(problem.config))
    probes.measure_small_shapes(sizes)
    model = FootprintModel(probes.footprints, reader, problem.generation.overhead)
    fit = GpuFit(wanted, sizes, problem.min_batch_size, reader.framing.can_batch, model.model_bytes)
    checks = tuple(probes.check_on_gpu(fit))
    cuda_bytes = 0
    if checks and (check := checks[-1]).allocator_bytes:
        scale = check.allocator_bytes / check.projected_bytes
        fit = replace(fit, tensor_bytes=lambda shape: int(scale * model.model_bytes(shape)))
        cuda_bytes = max((check.host_bytes or 0) - model.runtime_bytes(check.batch_size), 0)
    low, gpu_bytes, high = gpu_range(fit.tensor_bytes(wanted))
    host_bytes = int(model.training_bytes(wanted, buffers))
    tensor_bytes, reader_bytes = model.model_bytes(wanted), reader.bytes(buffers, wanted)
    graphs = model.runtime_bytes(wanted.batch_size) + int(model.script_bytes(wanted.batch_size, 0))
    if reader.data.mean_pixels > _OVERSIZED * reader.framing.tensor(wanted).pixels:
        message = "the stored images are far larger than the model's input. `autotune shrink` writes smaller copies, which take less memory to read"
        probes.report(Severity.NOTE, message)
    return Needs(
        *wanted,
        host_bytes=host_bytes,
        program_bytes=host_bytes - tensor_bytes - reader_bytes,
        allocator_bytes=tensor_bytes,
        reader_bytes=reader_bytes,
        host_bytes_with_gpu=graphs + reader_bytes + cuda_bytes,
        savings=tuple(savings(model, wanted, buffers, problem.min_batch_size)),
        gpu_bytes=gpu_bytes,
        gpu_bytes_low=low,
        gpu_bytes_high=high,
        cards=fit.common_gpus(),
        evaluation=_evaluation(probes, validation, wanted.at_batch(1), host_bytes, gpu_bytes),
        gpu_checks=checks,
        probes=tuple(probes.footprints),
        method=report.method(probes.footprints, checks),
        findings=tuple(probes.findings),
    )


def _evaluation(
    probes: Probes, validation: Reader | None, shape: Shape, training_host: int, training_gpu: int
) -> Evaluation | None:
    """Return an evaluation's memory at `shape`, alone and with the training's bytes added."""
    if validation is None:
        message = "the evaluation was not measured, because there is no usable validation set"
        probes.report(Severity.NOTE, message)
        return None
    largest = max(probes.footprints, key=lambda footprint: footprint.pixels)  # It is known to fit.
    try:
        measured, reader_bytes = probes.measure_evaluation(largest.shape, validation, shape)
    except AutotuneError as error:
        probes.report(Severity.WARNING, f"the evaluation was not measured: {error}")
        return None
    # Everything but the weights is assumed to grow with the pixels, which overestimates.
    growing = max(measured.allocator_bytes - largest.weight_bytes, 0)
    growth = int(growing * (probes.reader.framing.tensor(shape).pixels / measured.pixels - 1))
    host = measured.host_bytes + growth + reader_bytes - measured.reader_bytes
    _, gpu, _ = gpu_range(measured.allocator_bytes + growth)
    return Evaluation(host, gpu, host + training_host, gpu + training_gpu)
