"""Checks, before any real work, that the trainer's TensorFlow can see and use the GPUs.

A worker starts, counts its GPUs, and runs one small convolution on each. The cause of a problem is
read from the worker's log. The patterns below are messages in TensorFlow's source.
"""

import re
import time
from collections.abc import Sequence
from dataclasses import replace

from autotune.core.errors import TrainerError
from autotune.core.files import scratch_folder
from autotune.core.finding import Severity
from autotune.runtime import gpu
from autotune.runtime.limits import Limits, resolve
from autotune.runtime.worker_process import Launch, Worker
from autotune.worker import messages

_CHECK_SECONDS = 120.0
_INSTALL_CUDA = "Install autotune with its `cuda` extra (pip install '.[cuda]'), or install the CUDA and cuDNN versions that your own trainer's TensorFlow needs"
_NO_KERNELS = re.compile(
    r"not built with CUDA kernel binaries compatible with compute capability (\d+\.\d+)"
)
_NEWER_BUILD = "Use a TensorFlow build for this GPU, such as NVIDIA's container, with --python"
# The first pattern that matches any line gives the cause, so root causes come before symptoms.
_CAUSES = {
    messages.CPU_ONLY_BUILD: "this TensorFlow is a CPU-only build. Install one with GPU support",
    r"does not match DSO version|_DRIVER_MISMATCH": "the NVIDIA driver's kernel module and libraries have different versions. Reboot, or reinstall the driver",
    r"driver version is insufficient": "the NVIDIA driver is too old for this TensorFlow. Update the driver",
    r"Cannot dlopen some GPU libraries|Could not load dynamic library '\S*cu": f"CUDA or cuDNN libraries are missing. {_INSTALL_CUDA}",
    r"failed call to cuInit": "the NVIDIA driver did not start CUDA. Check the driver. If this is a container, start it with GPU access",
    r"The minimum required Cuda capability": "the GPU is too old for this TensorFlow. Use an older TensorFlow with --python",
    r"The minimum required count": "TensorFlow ignores a GPU with few cores. Lower TF_MIN_GPU_MULTIPROCESSOR_COUNT, or leave that GPU out of CUDA_VISIBLE_DEVICES",
    r"CUDA_ERROR_(INVALID_PTX|NO_BINARY_FOR_GPU|UNSUPPORTED_PTX)|no kernel image": f"this TensorFlow has no kernels for the GPU's compute capability. {_NEWER_BUILD}",
    r"Loaded runtime CuDNN library": f"the installed cuDNN is not the version that TensorFlow was built with. {_INSTALL_CUDA}",
    r"OUT_OF_MEMORY|_ALLOC_FAILED|out of memory": "the GPU has no free memory. Stop the programs that nvidia-smi lists",
    r"No DNN (in|support for) stream|DNN library|CUDNN_STATUS_|(Could not|Unable to) load.*cudnn": f"cuDNN did not start, most likely because its version does not match TensorFlow's. {_INSTALL_CUDA}",
    r"Could not find cuda drivers": f"TensorFlow cannot find CUDA's libraries. {_INSTALL_CUDA}",
}


def with_usable_gpus(limits: Limits, launch: Launch) -> Limits:
    """Return the limits for the GPUs that the trainer really sees, with any warnings added.

    If the trainer sees none of NVML's GPUs, the work moves to the CPU. Raises TrainerError if the
    test convolution fails, or if --gpu-memory was given and no GPU can be used.
    """
    if limits.cpu or not (limits.gpus or gpu.may_have_unlisted()):
        return limits
    gpu_count, failure, log = _run_check(limits.applied_to(launch))
    if gpu_count is None:  # The first real job will say why the trainer does not start.
        return limits
    if gpu_count == 0:
        return _on_cpu(limits, log) if limits.gpus else limits
    if failure:
        raise TrainerError(
            f"a test convolution failed on the GPU ({failure}). The problem is in the "
            f"install, not in your config: {cause_in(log)}. To run without the GPU, pass --cpu"
        )
    if found := _NO_KERNELS.search("\n".join(log)):
        message = f"the trainer's TensorFlow has no kernels for compute capability {found[1]}. The driver has to compile them, which can take 30 minutes or fail. {_NEWER_BUILD}"
        limits = limits.with_finding(Severity.WARNING, message)
    if not limits.gpus:
        message = "the trainer uses a GPU that NVML does not list. Its size is unknown, so a batch that runs is assumed to fit, with no headroom. Pass --cpu to leave it unused"
        limits = replace(limits, gpus=gpu.unlisted(gpu_count))
        limits = limits.with_finding(Severity.WARNING, message)
    return limits


def cause_in(log: Sequence[str]) -> str:
    """Return why TensorFlow cannot use a GPU and how to fix it, quoting the line that shows it."""
    for pattern, cause in _CAUSES.items():
        if line := next(filter(re.compile(pattern).search, log), None):
            return f'{cause}. Its log says "{_without_prefix(line)}"'
    about_gpus = [line for line in log if re.search("(?i)cuda|gpu", line)]
    last = f' Its last GPU line is "{_without_prefix(about_gpus[-1])}".' if about_gpus else ""
    return f"its log shows no known cause.{last} {_INSTALL_CUDA}"


def _without_prefix(line: str) -> str:
    """Remove the time and the source file with which TensorFlow starts a line of its log."""
    return re.sub(r"^.*?\.(cc|h):\d+\] ", "", line.strip())[:300]


def _on_cpu(limits: Limits, log: list[str]) -> Limits:
    problem = f"the trainer's TensorFlow cannot use the {limits.gpus[0].name}"
    if limits.request.gpu_memory is not None:
        raise TrainerError(f"--gpu-memory needs a GPU, but {problem}: {cause_in(log)}")
    message = f"{problem}, so this runs on the CPU: {cause_in(log)}"
    return resolve(replace(limits.request, cpu=True)).with_finding(Severity.WARNING, message)


def _run_check(launch: Launch) -> tuple[int | None, str | None, list[str]]:
    """Return the number of GPUs (None if the trainer did not start), any failure, and the log.

    A timeout does not count as a failure, as the NVIDIA driver may be compiling kernels.
    """
    launch = launch.with_environment(TF_CPP_MIN_LOG_LEVEL="0")
    deadline = time.monotonic() + _CHECK_SECONDS
    gpu_count = failure = event = None
    with scratch_folder() as folder, Worker(launch, folder / "log") as worker:
        worker.send(messages.CheckGpus())
        while not failure and time.monotonic() < deadline:
            event = worker.next_event(0.1)
            if isinstance(event, messages.Done):
                break
            if isinstance(event, messages.Ready):
                gpu_count = event.gpu_count
            failure = worker.failure(event)
        error = event.message if isinstance(event, messages.Failed) else ""
        return gpu_count, failure, [*worker.log_tail(), *error.splitlines()]
