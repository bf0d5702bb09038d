"""Turn what the user asked for and what the machine has into the limits that workers run under."""

import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from autotune.core.errors import InputError, TrainerError
from autotune.core.finding import Finding, Severity
from autotune.core.limits import GPU_CONTEXT_BYTES, MemoryLimits
from autotune.core.units import MIB, Share, format_size
from autotune.probe import gpu, host
from autotune.probe.gpu import Gpu
from autotune.probe.worker_process import Launch, Worker
from autotune.worker import messages

# What the machine must keep free. A worker is stopped before the kernel has to choose.
MACHINE_RESERVE_BYTES = 192 * MIB
_DRIVER_GROWTH_BYTES = 128 * MIB
_IMPORT_SECONDS = 120.0


@dataclass(frozen=True)
class Request:
    host_memory: int | Share | None = None
    gpu_memory: int | Share | None = None
    cpu: bool = False


@dataclass(frozen=True)
class Limits(MemoryLimits):
    """With the cards that they are for."""

    gpus: tuple[Gpu, ...] = ()
    cpu: bool = False
    findings: tuple[Finding, ...] = ()
    request: Request = Request()

    @property
    def gpu_pool_bytes(self) -> int | None:
        return self.gpu_bytes - GPU_CONTEXT_BYTES if self.gpu_bytes else None

    @property
    def replicas(self) -> int:
        return max(1, len(self.gpus))

    @property
    def hardware(self) -> str:
        cards = [card.name for card in self.gpus]
        return ", ".join([host.description(), *(cards or ["no GPU"])])

    def on_one_gpu(self) -> "Limits":
        if len(self.gpus) < 2:
            return self
        note = "legacy/train.py trains on one GPU unless told otherwise, so only the first is used"
        return replace(
            self, gpus=self.gpus[:1], findings=(*self.findings, Finding(Severity.NOTE, note))
        )

    def applied_to(self, launch: Launch) -> Launch:
        if self.cpu:
            return launch.on_cpu()
        if not self.gpus:
            return launch
        return launch.with_environment(
            CUDA_VISIBLE_DEVICES=",".join(card.uuid for card in self.gpus),
            AUTOTUNE_GPU_CAP_BYTES=str(self.gpu_pool_bytes),
        )


def resolve(request: Request, memory: host.HostMemory | None = None) -> Limits:
    memory = memory or host.HostMemory()
    available = memory.available_bytes() - MACHINE_RESERVE_BYTES - _DRIVER_GROWTH_BYTES
    findings: list[Finding] = []
    host_bytes = _limit(
        "--host-memory", request.host_memory, memory.total_bytes, max(available, 1), findings
    )

    gpus = () if request.cpu else tuple(gpu.visible_gpus())
    if not gpus:
        if request.gpu_memory is not None:
            why = (
                "--cpu is given too"
                if request.cpu
                else "NVML sees no GPU here (see nvidia-smi and CUDA_VISIBLE_DEVICES)"
            )
            raise InputError.of(f"--gpu-memory needs a GPU, and {why}. Leave it out")
        return Limits(host_bytes, cpu=request.cpu, findings=tuple(findings))
    for card in gpus:
        for holder in card.holders:
            amount = format_size(holder.used_bytes) if holder.used_bytes else "memory"
            message = f"{holder.name} (pid {holder.pid}) holds {amount} on the {card.name}. Stop it to tune for the whole card"
            findings.append(Finding(Severity.WARNING, message))
    total, free = min(card.total_bytes for card in gpus), min(card.free_bytes for card in gpus)
    gpu_bytes = min(free, _limit("--gpu-memory", request.gpu_memory, total, free, findings))
    if gpu_bytes <= GPU_CONTEXT_BYTES + 64 * MIB:
        message = f"{format_size(gpu_bytes)} of GPU memory is too little, as CUDA's own context is allowed {format_size(GPU_CONTEXT_BYTES)}. Free the card, raise --gpu-memory, or pass --cpu"
        raise InputError([*findings, Finding(Severity.ERROR, message)])
    return Limits(host_bytes, gpu_bytes, gpus, findings=tuple(findings), request=request)


def for_trainer(limits: Limits, launch: Launch) -> Limits:
    """The same limits, or the CPU's where the trainer's TensorFlow can use none of the cards."""
    if not limits.gpus or _gpus_seen_by(limits.applied_to(launch)) != 0:
        return limits
    problem = f"the trainer's TensorFlow cannot use the {limits.gpus[0].name}, as it lacks CUDA libraries that suit it"
    cure = "To get the GPU, install autotune with its `cuda` extra (pip install '.[cuda]'), or mend the CUDA and cuDNN of your own trainer's environment"
    if limits.request.gpu_memory is not None:
        raise TrainerError(f"--gpu-memory needs a GPU, and {problem}. {cure}. Or leave it out")
    on_cpu = resolve(replace(limits.request, cpu=True))
    warning = Finding(Severity.WARNING, f"{problem}, so this runs on the CPU. {cure}")
    return replace(on_cpu, findings=(*on_cpu.findings, warning))


def _gpus_seen_by(launch: Launch) -> int | None:
    """None for a trainer that does not start, which the first job then reports with its log."""
    deadline = time.monotonic() + _IMPORT_SECONDS
    with tempfile.TemporaryDirectory() as folder, Worker(launch, Path(folder, "log")) as worker:
        while not worker.ended and time.monotonic() < deadline:
            if isinstance(event := worker.next_event(0.1), messages.Ready):
                return event.gpu_count
    return None


def _limit(
    option: str, asked: int | Share | None, total: int, available: int, findings: list[Finding]
) -> int:
    if asked is None:
        return available
    limit = int(total * asked.fraction) if isinstance(asked, Share) else asked
    if limit > total:
        raise InputError.of(
            f"{option} is {format_size(limit)}, and this machine has {format_size(total)}. Lower it, or run on the machine that it is meant for"
        )
    if limit > available:
        message = f"{option} is {format_size(limit)}, but only {format_size(available)} is free now. Nothing larger than that can be tried"
        findings.append(Finding(Severity.WARNING, message))
    return limit
