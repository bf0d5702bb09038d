"""Works out the memory limits and GPUs for workers, from the user's options and the machine."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

from autotune.core.errors import InputError
from autotune.core.finding import Finding, Severity
from autotune.core.limits import GPU_CONTEXT_BYTES, HEADROOM, MemoryLimits, gpu_reserve_bytes
from autotune.core.units import MIB, Share, format_size
from autotune.runtime import gpu, host
from autotune.runtime.gpu import Gpu
from autotune.runtime.worker_process import Launch
from autotune.worker import messages

# The machine must keep this much free, so that a worker is stopped before the OOM killer acts.
MACHINE_RESERVE_BYTES = 192 * MIB
_OWN_GROWTH_BYTES = 128 * MIB  # room for autotune's own process to grow
_MIN_POOL_BYTES = 64 * MIB
# For each new shape, cuDNN's autotuning takes up to 8 GiB of free memory as optional scratch space.
# A measured peak would then show how much memory is free, and not how much the model needs. So every
# worker limits the scratch space to this share of TensorFlow's GPU memory pool.
_SCRATCH_SHARE = 1 / 32


@dataclass(frozen=True)
class Request:
    """The options --host-memory, --gpu-memory and --cpu."""

    host_memory: int | Share | None = None
    gpu_memory: int | Share | None = None
    cpu: bool = False


@dataclass(frozen=True)
class Limits(MemoryLimits):
    """The memory limits, and the GPUs that they apply to.

    While `measuring`, workers test whether a config fits, so they must leave the headroom (a safety
    margin below the limit) unused.
    """

    gpus: tuple[Gpu, ...] = ()
    cpu: bool = False
    findings: tuple[Finding, ...] = ()
    request: Request = Request()
    measuring: bool = True

    @property
    def replicas(self) -> int:
        return max(1, len(self.gpus))

    @property
    def hardware(self) -> str:
        names = [device.name for device in self.gpus]
        return ", ".join([host.description(), *(names or ["no GPU"])])

    def with_finding(self, severity: Severity, message: str) -> "Limits":
        return replace(self, findings=(*self.findings, Finding(severity, message)))

    def on_one_gpu(self) -> "Limits":
        if len(self.gpus) < 2:
            return self
        note = "TF1's legacy/train.py trains on one GPU by default, so only the first GPU is used"
        return replace(self, gpus=self.gpus[:1]).with_finding(Severity.NOTE, note)

    def without_headroom(self) -> "Limits":
        """Return the limits for training or inference, which may use the headroom too."""
        return replace(self, measuring=False)

    def applied_to(self, launch: Launch) -> Launch:
        """Add the environment variables that select the GPUs and size their memory pools."""
        if self.cpu:
            return launch.on_cpu()
        if not self.gpus:
            return launch
        variables = {"CUDA_VISIBLE_DEVICES": ",".join(device.uuid for device in self.gpus)}
        if pool := self.gpu_pool_bytes:
            if self.request.gpu_memory is not None or self.gpus[0].shares_host_memory:
                variables[messages.CAP_VARIABLE] = str(pool)
            scratch = str(int(pool * _SCRATCH_SHARE) // MIB)
            variables[messages.CUDNN_WORKSPACE_VARIABLE] = os.getenv(
                messages.CUDNN_WORKSPACE_VARIABLE, scratch
            )
            if self.measuring:
                variables[messages.HEADROOM_CAP_VARIABLE] = str(int(pool * (1 - HEADROOM)))
        return launch.with_environment(**variables)


def resolve(request: Request, memory: host.HostMemory | None = None) -> Limits:
    """Return the limits for this request. Without an option, a limit is the memory that is free."""
    memory = memory or host.HostMemory()
    available = max(memory.available_bytes() - MACHINE_RESERVE_BYTES - _OWN_GROWTH_BYTES, 1)
    findings: list[Finding] = []
    gpus = () if request.cpu else tuple(gpu.visible_gpus())
    gpu_bytes, reserve = None, 0
    if gpus:
        findings += _gpu_findings(gpus)
        total = min(device.total_bytes for device in gpus)
        free = min(device.free_bytes for device in gpus)
        if gpus[0].shares_host_memory:
            free = available if request.gpu_memory else available // 2
        gpu_bytes = min(free, _limit("--gpu-memory", request.gpu_memory, total, free, findings))
        reserve = max(gpu_reserve_bytes(gpu_bytes, device.compute_major) for device in gpus)
        if gpus[0].shares_host_memory:
            available = max(available - gpu_bytes, 1)
        if gpu_bytes - GPU_CONTEXT_BYTES - reserve < _MIN_POOL_BYTES:
            message = f"{format_size(gpu_bytes)} of GPU memory is too little, because CUDA and TensorFlow keep about {format_size(GPU_CONTEXT_BYTES + reserve)} for themselves. Free the GPU, raise --gpu-memory, or pass --cpu"
            raise InputError([*findings, Finding(Severity.ERROR, message)])
    elif request.gpu_memory is not None:
        unseen = "NVML sees no GPU here (see nvidia-smi and CUDA_VISIBLE_DEVICES)"
        raise InputError.of(
            f"--gpu-memory needs a GPU, but {'--cpu is given too' if request.cpu else unseen}. Leave out --gpu-memory. `autotune estimate` says what fits on a GPU that you do not have"
        )
    host_bytes = _limit(
        "--host-memory", request.host_memory, memory.total_bytes, available, findings
    )
    return Limits(
        host_bytes,
        gpu_bytes,
        gpus,
        request.cpu,
        tuple(findings),
        request,
        gpu_reserve_bytes=reserve,
    )


def _gpu_findings(gpus: tuple[Gpu, ...]) -> Iterator[Finding]:
    """Yield what the user should know about these GPUs before training on them."""
    for device in gpus:
        for process in device.processes:
            amount = format_size(process.used_bytes) if process.used_bytes else "memory"
            message = f"{process.name} (pid {process.pid}) holds {amount} on the {device.name}. Stop it to tune for the whole GPU"
            yield Finding(Severity.WARNING, message)
    first, uuids = gpus[0], ",".join(device.uuid for device in gpus)
    if first.is_slice:
        message = f"a process can use only one MIG slice, so this runs on the {first.name}. Train with CUDA_VISIBLE_DEVICES={uuids}"
        yield Finding(Severity.NOTE, message)
    elif gpu.order_may_differ():
        message = f"these GPUs are different models, so CUDA may number them differently from nvidia-smi. autotune follows nvidia-smi, whose first GPU is the {first.name}. Train with CUDA_VISIBLE_DEVICES={uuids}"
        yield Finding(Severity.WARNING, message)
    if first.shares_host_memory:
        message = f"the {first.name} shares the host's memory, so the GPU gets half of the free memory (or --gpu-memory), and the host gets the rest. The Object Detection API's training script would take nearly all of the memory, so run that script with TF_FORCE_GPU_ALLOW_GROWTH=true"
        yield Finding(Severity.NOTE, message)


def _limit(
    option: str, asked: int | Share | None, total: int, available: int, findings: list[Finding]
) -> int:
    """Return an option in bytes, or `available` if it is unset. Warn if it exceeds `available`."""
    if asked is None:
        return available
    limit = int(total * asked.fraction) if isinstance(asked, Share) else asked
    if limit > total:
        raise InputError.of(
            f"{option} is {format_size(limit)}, but this machine has {format_size(total)}. Lower it, or run on the machine that it is meant for"
        )
    if limit > available:
        message = f"{option} is {format_size(limit)}, but only {format_size(available)} is free now. No config that needs more than the free memory can be tried"
        findings.append(Finding(Severity.WARNING, message))
    return limit
