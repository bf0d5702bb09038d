"""The stand-in for NVML follows its documentation. Nothing here has met a real GPU."""

import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pynvml
import pytest

from autotune.core.errors import InputError, TrainerError
from autotune.core.units import GIB, MIB, Share
from autotune.probe import gpu, host
from autotune.probe.limits import GPU_CONTEXT_BYTES, Request, for_trainer, resolve
from autotune.probe.worker_process import Launch

MACHINE = SimpleNamespace(total_bytes=16 * GIB, available_bytes=lambda: 10 * GIB)


def refuse(code):
    def call(*arguments):
        raise pynvml.NVMLError(code)

    return call


@pytest.fixture
def cards(monkeypatch):
    cards = [
        SimpleNamespace(uuid=uuid, free=free * GIB, processes=[])
        for uuid, free in (("GPU-aa11", 24), ("GPU-ab22", 20))
    ]
    mig = SimpleNamespace(uuid="MIG-cc33", free=5 * GIB, processes=[])
    functions = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: len(cards),
        "nvmlDeviceGetHandleByIndex": cards.__getitem__,
        "nvmlDeviceGetHandleByUUID": lambda uuid: (
            mig if uuid == mig.uuid else refuse(pynvml.NVML_ERROR_NOT_FOUND)()
        ),
        "nvmlDeviceGetUUID": lambda card: card.uuid,
        "nvmlDeviceGetName": lambda card: "Card",
        "nvmlDeviceGetMemoryInfo": lambda card: SimpleNamespace(total=24 * GIB, free=card.free),
        "nvmlDeviceGetComputeRunningProcesses": lambda card: card.processes,
    }
    for name, function in functions.items():
        monkeypatch.setattr(pynvml, name, function)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return cards


@pytest.fixture
def no_driver(monkeypatch):
    monkeypatch.setattr(pynvml, "nvmlInit", refuse(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND))


def test_the_host_limit_is_what_is_available_and_never_more_than_there_is(no_driver):
    assert 9.5 * GIB < resolve(Request(), MACHINE).host_bytes < 10 * GIB
    assert resolve(Request(Share(0.5)), MACHINE).host_bytes == 8 * GIB
    assert "is free now" in resolve(Request(12 * GIB), MACHINE).findings[0].message
    with pytest.raises(InputError, match=r"this machine has 16\.00 GiB"):
        resolve(Request(17 * GIB), MACHINE)


def test_without_a_driver_there_is_no_gpu_to_limit(no_driver):
    assert resolve(Request(), MACHINE).gpu_bytes is None
    with pytest.raises(InputError, match="needs a GPU"):
        resolve(Request(gpu_memory=8 * GIB), MACHINE)


@pytest.mark.parametrize(
    ("chosen", "uuids"),
    [
        ("1", ["GPU-ab22"]),
        ("1,0", ["GPU-ab22", "GPU-aa11"]),
        ("GPU-ab", ["GPU-ab22"]),
        ("GPU-a", []),
        ("MIG-cc33", ["MIG-cc33"]),
        ("0,7,1", ["GPU-aa11"]),
        ("", []),
        ("-1", []),
    ],
)
def test_cuda_visible_devices(cards, monkeypatch, chosen, uuids):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    assert [card.uuid for card in gpu.visible_gpus()] == uuids


def test_the_gpu_limit_caps_the_worker_on_the_very_cards_that_were_measured(cards):
    assert resolve(Request(), MACHINE).gpu_bytes == 20 * GIB
    limits = resolve(Request(gpu_memory=8 * GIB), MACHINE)
    assert limits.replicas == 2
    assert limits.applied_to(Launch("python")).environment == {
        "CUDA_VISIBLE_DEVICES": "GPU-aa11,GPU-ab22",
        "AUTOTUNE_GPU_CAP_BYTES": str(8 * GIB - GPU_CONTEXT_BYTES),
    }
    assert resolve(Request(cpu=True), MACHINE).applied_to(Launch("python")).environment == {
        "CUDA_VISIBLE_DEVICES": "-1"
    }


def test_other_holders_are_named_with_or_without_their_figures(cards):
    cards[0].processes = [
        SimpleNamespace(pid=os.getpid(), usedGpuMemory=2 * GIB),
        SimpleNamespace(pid=2**22 + 1, usedGpuMemory=None),
    ]
    ours, foreign = (finding.message for finding in resolve(Request(), MACHINE).findings)
    assert f"(pid {os.getpid()}) holds 2.00 GiB" in ours and "outside this container" in foreign


def test_without_a_per_process_figure_the_cards_own_is_used(cards, monkeypatch):
    before = tuple(gpu.visible_gpus())
    assert gpu.held_by(42, before) is None
    cards[0].free -= 3 * GIB
    cards[0].processes = [SimpleNamespace(pid=42, usedGpuMemory=2 * GIB)]
    assert gpu.held_by(42, before) == 2 * GIB
    monkeypatch.setattr(
        pynvml, "nvmlDeviceGetComputeRunningProcesses", refuse(pynvml.NVML_ERROR_NOT_SUPPORTED)
    )
    assert gpu.held_by(42, before) == 3 * GIB


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(str(text))


def test_cgroup_v2_parents_count_and_cache_is_available(tmp_path):
    write_files(
        tmp_path,
        {
            "proc/self/cgroup": "0::/user/job\n",
            "proc/self/mountinfo": f"1 0 0:1 / {tmp_path}/fs rw shared:1 - cgroup2 cgroup2 rw\n",
            "fs/user/job/memory.max": "max\n",
            "fs/user/memory.max": 500 * MIB,
            "fs/user/memory.current": 300 * MIB,
            "fs/user/memory.stat": f"anon 1\ninactive_file {80 * MIB}\nactive_file {20 * MIB}\n",
        },
    )
    memory = host.HostMemory(tmp_path / "proc")
    assert (memory.total_bytes, memory.available_bytes()) == (500 * MIB, 300 * MIB)


def test_cgroup_v1_in_a_container(tmp_path):
    write_files(
        tmp_path,
        {
            "proc/self/cgroup": "5:cpu:/docker/c1\n4:memory:/docker/c1\n",
            "proc/self/mountinfo": f"1 0 0:1 /docker/c1 {tmp_path}/fs rw - cgroup cgroup rw,memory\n",
            "fs/memory.limit_in_bytes": 400 * MIB,
            "fs/memory.usage_in_bytes": 100 * MIB,
        },
    )
    assert host.HostMemory(tmp_path / "proc").available_bytes() == 300 * MIB


def test_swap_does_not_hide_memory(tmp_path):
    write_files(tmp_path, {"7/status": "VmHWM:\t 300 kB\nVmRSS:\t 200 kB\nVmSwap:\t 800 kB\n"})
    assert host.held_by(7, tmp_path) == host.Held(1000 * 1024, 1000 * 1024)


@pytest.mark.parametrize(
    ("mount", "files", "cores"),
    [
        ("cgroup2 cgroup2 rw", {"job/cpu.max": "max 100000"}, 16),
        ("cgroup2 cgroup2 rw", {"job/cpu.max": "800000 100000", "cpu.max": "250000 100000"}, 3),
        ("cgroup2 cgroup2 rw", {"job/cpu.max": "6400000 100000"}, 16),
        ("cgroup cgroup rw,cpu,cpuacct", {"cpu.cfs_quota_us": -1, "cpu.cfs_period_us": 1000}, 16),
        ("cgroup cgroup rw,cpu,cpuacct", {"cpu.cfs_quota_us": 500, "cpu.cfs_period_us": 1000}, 1),
    ],
)
def test_cores_are_the_fewer_of_the_affinity_and_the_quota(
    tmp_path, monkeypatch, mount, files, cores
):
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: range(16), raising=False)
    write_files(tmp_path / "fs", files)
    write_files(
        tmp_path / "proc/self",
        {
            "cgroup": "3:cpuset:/other\n2:cpu,cpuacct:/job\n0::/job\n",
            "mountinfo": f"1 0 0:1 / {tmp_path}/fs rw - {mount}\n",
        },
    )
    assert host.usable_cores(tmp_path / "proc") == cores


def trainer_that_sees(gpus):
    script = Path(__file__).parents[1] / "support/fake_worker.py"
    return Launch(sys.executable, {"FAKE_WORKER": json.dumps({"gpus": gpus})}, script)


def test_a_card_that_tensorflow_cannot_use_is_left_unused_and_the_cure_is_said(cards):
    cards[0].processes = [SimpleNamespace(pid=os.getpid(), usedGpuMemory=GIB)]
    limits = for_trainer(resolve(Request(200 * MIB)), trainer_that_sees(0))
    assert (limits.cpu, limits.gpus, limits.gpu_bytes) == (True, (), None)
    assert limits.host_bytes == 200 * MIB and limits.hardware.endswith("no GPU")
    (warning,) = limits.findings
    assert "runs on the CPU" in warning.message and "[cuda]" in warning.message


def test_an_explicit_gpu_limit_still_fails_on_such_a_card(cards):
    with pytest.raises(TrainerError, match=r"--gpu-memory needs a GPU.*\[cuda\]"):
        for_trainer(resolve(Request(gpu_memory=8 * GIB), MACHINE), trainer_that_sees(0))


def test_cards_that_tensorflow_can_use_are_kept(cards):
    limits = resolve(Request(), MACHINE)
    assert for_trainer(limits, trainer_that_sees(2)) is limits
