"""GPU handling, tested against a fake NVML and a fake worker. None of this has run on a real GPU."""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import psutil
import pynvml
import pytest

from autotune.core.errors import InputError, TrainerError
from autotune.core.limits import GPU_CONTEXT_BYTES
from autotune.core.trial import Outcome
from autotune.core.units import GIB, MIB
from autotune.costs import leaks
from autotune.runtime import gpu
from autotune.runtime.gpu_check import with_usable_gpus
from autotune.runtime.limits import Request, resolve
from autotune.runtime.pool import Pool
from autotune.runtime.runner import Recording, Runner
from autotune.runtime.worker_process import Launch
from autotune.worker import messages
from tests.support import fake_gpu
from tests.support.fake_gpu import Card

MACHINE = SimpleNamespace(total_bytes=16 * GIB, available_bytes=lambda: 10 * GIB)


@pytest.fixture
def cards(monkeypatch):
    return fake_gpu.install(monkeypatch, [Card("GPU-aa11", 24 * GIB), Card("GPU-ab22", 20 * GIB)])


def trainer(**behaviour):
    script = Path(fake_gpu.__file__).with_name("fake_worker.py")
    return Launch(sys.executable, {"FAKE_WORKER": json.dumps(behaviour)}, script)


def environment(limits):
    return limits.applied_to(Launch("python")).environment


@pytest.mark.parametrize(
    ("chosen", "uuids"),
    [
        ("1", ["GPU-ab22"]),
        ("1,0", ["GPU-ab22", "GPU-aa11"]),
        ("GPU-ab", ["GPU-ab22"]),
        ("GPU-a", []),
        ("GPU-AB22", ["GPU-ab22"]),
        ("0,7,1", ["GPU-aa11"]),
        ("1 0", ["GPU-ab22"]),
        ("0;1", ["GPU-aa11"]),
        ("0,0", ["GPU-aa11"]),
        ("0,GPU-aa11", ["GPU-aa11"]),
        ("", []),
        ("-1", []),
    ],
)
def test_cuda_visible_devices(cards, monkeypatch, chosen, uuids):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    assert [card.uuid for card in gpu.visible_gpus()] == uuids


@pytest.mark.parametrize(
    ("free_gib", "major", "reserve_mib"),
    [(2, 8, 225), (16, 5, 500), (16, 6, 500), (16, 7, 1050), (16, 8, 1536), (16, 12, 1800)],
)
def test_the_pool_is_the_free_memory_less_tensorflows_reserve(cards, free_gib, major, reserve_mib):
    cards[:] = [Card("GPU-a", free_gib * GIB, major=major)]
    limits = resolve(Request(), MACHINE)
    assert limits.gpu_pool_bytes == free_gib * GIB - GPU_CONTEXT_BYTES - reserve_mib * MIB
    assert environment(limits.without_headroom()).keys() == {
        "CUDA_VISIBLE_DEVICES",
        messages.CUDNN_WORKSPACE_VARIABLE,
    }
    assert messages.CAP_VARIABLE not in environment(limits)


def test_a_gpu_limit_caps_the_pool_as_on_a_gpu_of_that_size(cards):
    assert resolve(Request(), MACHINE).gpu_bytes == 20 * GIB
    limits = resolve(Request(gpu_memory=8 * GIB), MACHINE)
    assert limits.replicas == 2
    assert environment(limits.without_headroom()) == {
        "CUDA_VISIBLE_DEVICES": "GPU-aa11,GPU-ab22",
        messages.CAP_VARIABLE: str(8 * GIB - GPU_CONTEXT_BYTES - 1536 * MIB),
        messages.CUDNN_WORKSPACE_VARIABLE: "184",
    }
    second = replace(limits, gpus=limits.gpus[1:])
    assert environment(second) == environment(limits) | {"CUDA_VISIBLE_DEVICES": "GPU-ab22"}
    assert environment(resolve(Request(cpu=True), MACHINE)) == {"CUDA_VISIBLE_DEVICES": "-1"}
    with pytest.raises(InputError, match="too little"):
        resolve(Request(gpu_memory=GIB), MACHINE)


@pytest.mark.parametrize(
    ("need_gib", "tells_peaks", "outcome"),
    [
        (4, True, Outcome.OK),  # though cuDNN would borrow all the rest
        (5.5, True, Outcome.GPU_OOM),  # it runs, with no headroom
        (6.5, True, Outcome.GPU_OOM),  # it would run if TensorFlow kept no reserve
        (5, False, Outcome.OK),
        (5.5, False, Outcome.GPU_OOM),
    ],
)
def test_a_config_is_confirmed_on_8_gib_only_with_headroom(
    cards, tmp_path, need_gib, tells_peaks, outcome
):
    cards[:] = [Card("GPU-a", 8 * GIB)]
    limits, recording = resolve(Request(), MACHINE), Recording(1)
    launch = trainer(gpus=1, card=[int(need_gib * GIB), 8 * GIB, 1536 * MIB, tells_peaks])
    with Pool(launch, limits, tmp_path) as pool:
        Runner(pool).run("key", messages.Train("", "", 2, 2, 10), recording)
    assert leaks.projected(recording.measurement(), limits, 2).outcome is outcome


@pytest.mark.parametrize(
    ("variables", "other", "warned"),
    [
        ({"CUDA_VISIBLE_DEVICES": "0"}, "Faster card", True),
        ({}, "Faster card", True),
        ({"CUDA_VISIBLE_DEVICES": "0"}, "Card", False),
        ({"CUDA_VISIBLE_DEVICES": "GPU-aa"}, "Faster card", False),
        ({"CUDA_VISIBLE_DEVICES": "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, "Faster card", False),
    ],
)
def test_mixed_gpu_models_get_a_warning_that_cuda_may_number_them_differently(
    cards, monkeypatch, variables, other, warned
):
    cards[1].name = other
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    said = "".join(finding.message for finding in resolve(Request(), MACHINE).findings)
    assert ("Train with CUDA_VISIBLE_DEVICES=GPU-aa11" in said) == warned


@pytest.mark.parametrize(
    ("chosen", "uuid", "gib"),
    [("0,1", "MIG-c", 5), ("1", "MIG-c", 5), ("MIG-d", "MIG-d", 10), ("MIG-d,MIG-c", "MIG-d", 10)],
)
def test_one_mig_slice_is_used_with_its_own_memory(cards, monkeypatch, chosen, uuid, gib):
    cards[1].slices = [None, Card("MIG-c", 5 * GIB, 5 * GIB), Card("MIG-d", 10 * GIB, 10 * GIB)]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    limits = resolve(Request(), MACHINE)
    assert (limits.gpu_bytes, limits.gpu_reserve_bytes) == (gib * GIB, 1536 * MIB)
    assert environment(limits)["CUDA_VISIBLE_DEVICES"] == uuid
    assert uuid in limits.findings[0].message


def test_a_gpu_in_mig_mode_with_no_slice_is_left_out(cards):
    cards[0].slices = [None]
    assert [card.uuid for card in gpu.visible_gpus()] == ["GPU-ab22"]


@pytest.mark.parametrize("asked", [None, 7 * GIB])
def test_memory_shared_by_host_and_gpu_is_split_between_their_limits(cards, monkeypatch, asked):
    cards[:] = [Card("GPU-a", 0, total=None)]
    memory = SimpleNamespace(total=16 * GIB, available=10 * GIB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    limits = resolve(Request(gpu_memory=asked), MACHINE)
    assert 9.5 * GIB < limits.host_bytes + limits.gpu_bytes < 10 * GIB
    assert limits.gpu_bytes == pytest.approx(asked or limits.host_bytes, abs=1)
    assert environment(limits.without_headroom())[messages.CAP_VARIABLE] == str(
        limits.gpu_pool_bytes
    )


def test_gpus_that_only_the_trainer_sees_are_used_with_a_warning(cards, monkeypatch):
    monkeypatch.setattr(pynvml, "nvmlInit", fake_gpu.refuse(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND))
    monkeypatch.setattr(gpu, "_DRIVER_FILES", (__file__,))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,2")
    limits = with_usable_gpus(resolve(Request(), MACHINE), trainer(gpus=2))
    assert (limits.replicas, limits.gpu_bytes) == (2, None)
    assert environment(limits) == {"CUDA_VISIBLE_DEVICES": "3,2"}
    assert "NVML does not list" in limits.hardware and "no headroom" in limits.findings[0].message
    for asked, seen in ((Request(), 0), (Request(cpu=True), 2)):
        assert not with_usable_gpus(resolve(asked, MACHINE), trainer(gpus=seen)).gpus


def test_other_processes_on_the_gpu_are_named_even_without_their_memory(cards):
    cards[0].processes = [
        SimpleNamespace(pid=os.getpid(), usedGpuMemory=2 * GIB),
        SimpleNamespace(pid=2**22 + 1, usedGpuMemory=None),
    ]
    own, foreign = (finding.message for finding in resolve(Request(), MACHINE).findings)
    assert f"(pid {os.getpid()}) holds 2.00 GiB" in own and "outside this container" in foreign


def test_a_gpu_that_tensorflow_does_not_see_is_left_unused_with_a_warning(cards):
    cards[0].processes = [SimpleNamespace(pid=os.getpid(), usedGpuMemory=GIB)]
    limits = with_usable_gpus(resolve(Request(200 * MIB)), trainer(gpus=0))
    assert (limits.cpu, limits.gpus, limits.gpu_bytes) == (True, (), None)
    assert limits.host_bytes == 200 * MIB and limits.hardware.endswith("no GPU")
    (warning,) = limits.findings
    assert "runs on the CPU" in warning.message and "[cuda]" in warning.message


def test_an_explicit_gpu_limit_is_an_error_if_tensorflow_sees_no_gpu(cards):
    with pytest.raises(TrainerError, match=r"--gpu-memory needs a GPU.*\[cuda\]"):
        with_usable_gpus(resolve(Request(gpu_memory=8 * GIB), MACHINE), trainer(gpus=0))


def test_gpus_that_tensorflow_can_use_are_kept(cards):
    limits = resolve(Request(), MACHINE)
    assert with_usable_gpus(limits, trainer(gpus=2)) is limits


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("Cannot dlopen some GPU libraries. Please make sure the missing", "libraries are missing"),
        ("failed call to cuInit: CUDA_ERROR_NO_DEVICE", "driver did not start CUDA"),
        ("failed call to cuInit: CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "Reboot"),
        ("CUDA driver version is insufficient for CUDA runtime version", "driver is too old"),
        ("Ignoring visible gpu device. The minimum required Cuda capability is 6.0.", "too old"),
        ("Ignoring visible gpu device. The minimum required count is 8.", "few cores"),
        (messages.CPU_ONLY_BUILD, "CPU-only build"),
        ("a new CUDA problem", "no known cause"),
    ],
)
def test_the_cause_of_an_unseen_gpu_comes_from_the_workers_log(cards, line, cause):
    log = f"I cudart_stub.cc:31] Starting.\nE0000 00:00:1.5 7 cuda_platform.cc:51] {line}"
    (warning,) = with_usable_gpus(resolve(Request()), trainer(startup_log=log)).findings
    assert cause in warning.message and f'"{line}"' in warning.message


@pytest.mark.parametrize(
    ("behaviour", "words"),
    [
        ({"gpu_error": ["InvalidArgumentError", "No DNN in stream executor."]}, "cuDNN did not"),
        (
            {
                "gpu_error": ["InvalidArgumentError", "Graph execution error:\nNo DNN in stream"],
                "startup_log": "Loaded runtime CuDNN library: 9.2.1 but source was compiled with",
            },
            r"\[cuda\].*9\.2\.1",
        ),
        ({"gpu_error": ["UnknownError", "Graph error:\nDNN library is not found."]}, "cuDNN did"),
        (
            {"gpu_error": ["InternalError", "CUDA_ERROR_INVALID_HANDLE"]}
            | {"startup_log": "'cuModuleLoadData' failed with 'CUDA_ERROR_INVALID_PTX'"},
            "no kernels for the GPU's compute capability",
        ),
        ({"gpu_aborts": True, "startup_log": "Could not load library libcudnn_cnn.so.9"}, "cuDNN"),
    ],
)
def test_a_failed_test_convolution_is_blamed_on_the_install(cards, behaviour, words):
    with pytest.raises(TrainerError, match=rf"not in your config: .*{words}.*--cpu"):
        with_usable_gpus(resolve(Request(), MACHINE), trainer(gpus=2, **behaviour))


def test_a_compute_capability_without_kernels_gets_a_warning(cards):
    log = "W gpu_device.cc:2431] TensorFlow was not built with CUDA kernel binaries compatible with compute capability 12.0. CUDA kernels will be jit-compiled from PTX"
    limits = with_usable_gpus(resolve(Request(), MACHINE), trainer(gpus=2, startup_log=log))
    (warning,) = limits.findings
    assert limits.replicas == 2 and "no kernels for compute capability 12.0." in warning.message


@pytest.mark.parametrize("query", ["Name", "UUID", "ComputeRunningProcesses"])
def test_gpus_are_still_used_when_nvml_returns_text_that_is_not_utf8(cards, monkeypatch, query):
    monkeypatch.setattr(pynvml, f"nvmlDeviceGet{query}", lambda handle: b"\xf8\x95".decode())
    monkeypatch.setattr(gpu, "_DRIVER_FILES", (__file__,))
    limits = with_usable_gpus(resolve(Request(), MACHINE), trainer(gpus=2))
    assert (limits.replicas, limits.gpu_bytes) == (2, None if query == "UUID" else 20 * GIB)


def test_the_peak_of_a_training_leaves_out_the_memory_that_cudnn_would_borrow(cards, tmp_path):
    cards[:] = [Card("GPU-a", 16 * GIB)]
    limits, recording = resolve(Request(), MACHINE).without_headroom(), Recording(1)
    with Pool(trainer(gpus=1, card=[2 * GIB, 16 * GIB, 1536 * MIB]), limits, tmp_path) as pool:
        Runner(pool).run("key", messages.Train("", "", 2, 2, 10), recording)
    assert 2 * GIB <= recording.peak_gpu_bytes - GPU_CONTEXT_BYTES < 2.5 * GIB
