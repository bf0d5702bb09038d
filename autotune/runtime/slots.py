"""Divides the machine's cores and GPUs among probes that run side by side."""

from dataclasses import dataclass, replace

from autotune.runtime import host
from autotune.runtime.gpu import Gpu
from autotune.runtime.limits import Limits
from autotune.runtime.worker_process import Launch

# Each further slot helps less: its worker must start up, and its candidate is chosen without the
# results of the probes that are still running.
_DEFAULT_MAX_SLOTS = 4
_THREAD_VARIABLES = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS")


@dataclass(frozen=True)
class Slot:
    """One probe's share of the machine. Under a CPU quota, `cores` is less than `len(cpus)`."""

    cores: int
    cpus: tuple[int, ...]
    gpus: tuple[Gpu, ...]

    def applied_to(self, launch: Launch, limits: Limits) -> Launch:
        threads = dict.fromkeys(_THREAD_VARIABLES, str(self.cores))
        if limits.gpus and not self.gpus:
            launch = launch.on_cpu()
        return replace(limits, gpus=self.gpus).applied_to(launch.with_environment(**threads))


def slots_of(limits: Limits, workers: int | None = None) -> tuple[Slot, ...]:
    """Split the cores equally, into a slot per GPU if there are any. Return () for a single slot."""
    cores, cpus = host.usable_cores(), host.usable_cpus()
    wanted = workers or len(limits.gpus) or _DEFAULT_MAX_SLOTS
    count = min(wanted, len(limits.gpus) or cores, cores)
    share = len(cpus) // count
    slots = (
        Slot(cores // count, cpus[i * share : (i + 1) * share], limits.gpus[i : i + 1])
        for i in range(count)
    )
    return tuple(slots) if count > 1 else ()
