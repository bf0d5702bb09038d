"""Jobs, memory limits and warm workers, tested on a fake worker that is a real process."""

import json
import platform
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest

from autotune.core.errors import TrainerError
from autotune.core.limits import GPU_CONTEXT_BYTES
from autotune.core.trial import Outcome
from autotune.core.units import GIB, MIB
from autotune.runtime import gpu, host, outcomes
from autotune.runtime.limits import Limits
from autotune.runtime.pool import Pool
from autotune.runtime.runner import Recording, Runner
from autotune.runtime.worker_process import Launch
from autotune.worker import messages
from tests.support import __file__ as support

JOB = messages.Probe("", 0, [0.1], None, 10, 10)
CARD = gpu.Gpu("GPU-a", "Card", 8 * GIB, 8 * GIB, ())


_others = set()  # what other tests keep running in this process


def workers():
    return set(psutil.Process().children()) - _others


@pytest.fixture
def start(tmp_path):
    _others.update(psutil.Process().children())
    pools = []

    def start(limits=Limits(GIB), machine=None, for_probes=(), **behaviour):  # noqa: B008
        launch = Launch(
            sys.executable,
            {"FAKE_WORKER": json.dumps(behaviour)},
            Path(support).with_name("fake_worker.py"),
            dict(for_probes),
        )
        pools.append(Pool(launch, limits, tmp_path))
        return Runner(pools[-1], machine)

    yield start
    for pool in pools:
        pool.close()
    assert not workers()


def run(runner, key="a", seconds=30):
    recording = Recording(batch_size=8)
    runner.run(key, JOB, recording, time.monotonic() + seconds)
    return recording.measurement()


def test_a_probe_is_measured_and_its_worker_stays_warm(start):
    runner = start(mib=80, evaluation_mib=200)
    measured = run(runner)
    assert (measured.outcome, measured.steps, measured.peak_gpu_bytes) == (Outcome.OK, 10, None)
    assert measured.images_per_second == pytest.approx(8000)
    assert 80 * MIB < measured.peak_host_bytes < 150 * MIB
    assert runner.pool.is_warm("a")


@pytest.mark.parametrize(("shared_until", "timed_steps"), [(4, 5), (9, 0)])
def test_steps_that_began_beside_other_work_are_not_timed(start, shared_until, timed_steps):
    recording = Recording(batch_size=8)

    def share(event):
        if isinstance(event, messages.Step) and event.step <= shared_until:
            recording.forget_speed()

    start().run("a", JOB, recording, on_event=share)
    measured = recording.measurement()
    assert (measured.train_seconds or 0) == pytest.approx(timed_steps * 0.001)
    assert measured.images_per_second == (pytest.approx(8000) if timed_steps else None)


def test_a_worker_that_passes_the_limit_is_killed_and_the_next_one_runs(start):
    runner = start(Limits(300 * MIB), mib=4000)
    measured = run(runner)
    assert measured.outcome is Outcome.HOST_OOM and "over the limit of 300 MiB" in measured.reason
    assert 300 * MIB < measured.peak_host_bytes < 2 * GIB
    assert not workers()
    assert run(start()).ok


def test_the_limit_holds_for_a_python_that_a_wrapper_script_starts(start, monkeypatch, tmp_path):
    wrapper = tmp_path / "python.sh"
    wrapper.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    wrapper.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(wrapper))
    assert 80 * MIB < run(start(mib=80)).peak_host_bytes < 150 * MIB
    assert run(start(Limits(200 * MIB), mib=600)).outcome is Outcome.HOST_OOM


def test_the_limit_holds_while_the_driver_is_too_busy_to_poll(start):
    recording = Recording(batch_size=8)
    running = start(Limits(300 * MIB), mib=1500).start("a", JOB, recording)
    deadline = time.monotonic() + 30
    while workers() and time.monotonic() < deadline:  # as when the driver scores detections
        time.sleep(0.02)
    assert not workers()
    while not running.ended:
        running.poll()
    assert recording.ending[0] is Outcome.HOST_OOM and recording.peak_host_bytes < GIB


@pytest.mark.parametrize(
    ("machine", "flags", "variables", "expected"),
    [
        ("x86_64", "avx2 avx_vnni", {}, "0"),
        ("x86_64", "avx2", {"TF_ENABLE_ONEDNN_OPTS": "1"}, "0"),
        ("x86_64", "avx2 avx512f avx512bw", {}, None),
        ("x86_64", "avx2 avx512f avx512bw", {"TF_ENABLE_ONEDNN_OPTS": "1"}, "1"),
        ("x86_64", "avx2 avx512f avx512bw", {"ONEDNN_MAX_CPU_ISA": "AVX2"}, "0"),
        ("aarch64", "asimd", {}, None),
    ],
)
def test_onednn_is_off_in_every_worker_on_x86_without_avx512(
    start, monkeypatch, tmp_path, machine, flags, variables, expected
):
    (tmp_path / "cpuinfo").write_text(f"flags\t: {flags}\n")
    monkeypatch.setattr(host, "_PROC", tmp_path)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    for name in ("TF_ENABLE_ONEDNN_OPTS", "ONEDNN_MAX_CPU_ISA"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    runner = start(logs_variable="TF_ENABLE_ONEDNN_OPTS")
    assert run(runner).ok
    assert f"TF_ENABLE_ONEDNN_OPTS={expected}\n" in Path(runner.last_log).read_text()


def test_only_workers_for_probes_get_the_fast_kernels(start, monkeypatch):
    monkeypatch.setattr(host, "is_x86_without_avx512", lambda: True)
    pool = start(for_probes=messages.FAST_KERNELS).pool
    probe, confirmation = pool.take("a", for_probes=True), pool.take("b")
    variables = (psutil.Process(worker.pid).environ() for worker in (probe, confirmation))
    assert [found[messages.ONEDNN_VARIABLE] for found in variables] == ["1", "0"]


def test_the_limit_covers_all_workers_and_idle_ones_go_first(start):
    runner = start(Limits(400 * MIB), mib=136)
    assert all(run(runner, key).ok for key in "abc")
    assert [runner.pool.is_warm(key) for key in "abc"] == [False, True, True]


def test_a_spare_imports_ahead_where_there_is_room_and_is_the_first_to_go(start, monkeypatch):
    monkeypatch.setattr(host, "usable_cores", lambda: 2)
    runner = start(Limits(8 * GIB), import_seconds=2)
    first = run(runner)
    (spare,) = {child.pid for child in workers()} - {runner.pool.take("a").pid}
    second = run(runner, "b")
    assert runner.pool.take("b").pid == spare and len(workers()) == 3
    # Only the spare had made its imports ahead.
    ahead = [trial.cold_start_seconds - trial.startup_seconds for trial in (first, second)]
    assert 0 <= ahead[0] < ahead[1] and second.startup_seconds < first.startup_seconds
    assert run(runner, "b").cold_start_seconds is None
    assert runner.pool.evict_idle() and runner.pool.is_warm("a")
    assert len(workers()) == 2


def test_a_worker_is_stopped_when_other_programs_take_the_memory(start):
    class Crowded:
        def available_bytes(self):
            return 10 * MIB

    measured = run(start(machine=Crowded(), hang=True))
    assert measured.outcome is Outcome.HOST_OOM and "other programs" in measured.reason


def test_a_hung_worker_is_killed_at_its_deadline(start):
    measured = run(start(hang=True), seconds=0.5)
    assert (measured.outcome, measured.steps, measured.images_per_second) == (
        Outcome.TIMEOUT,
        None,
        None,
    )
    assert not workers()


@pytest.mark.skipif(sys.platform != "linux", reason="oom_score_adj is Linux's")
def test_a_worker_is_the_kernels_first_choice(start):
    assert Path(f"/proc/{start().pool.take('a').pid}/oom_score_adj").read_text() == "1000\n"


@pytest.mark.parametrize(
    ("behaviour", "outcome", "words"),
    [
        ({"divergence": "the loss was nan at step 3"}, Outcome.DIVERGED, "nan"),
        ({"signal": "SIGSEGV"}, Outcome.CRASHED, "signal 11"),
        (
            {"signal": "SIGABRT", "last_words": "what():  std::bad_alloc"},
            Outcome.HOST_OOM,
            "bad_alloc",
        ),
        (
            {"error": ["ValueError", "in user code:\n  File x\n    ValueError: no such layer"]},
            Outcome.INVALID,
            "no such layer",
        ),
        (
            {"error": ["ResourceExhaustedError", "OOM when allocating tensor"]},
            Outcome.HOST_OOM,
            "allocation failed",
        ),
        ({"error": ["KeyError", "'x'"]}, Outcome.CRASHED, "KeyError"),
    ],
)
def test_each_kind_of_failure_gets_its_outcome_and_reason(start, behaviour, outcome, words):
    measured = run(start(**behaviour))
    assert measured.outcome is outcome and words in measured.reason


@pytest.mark.parametrize(
    ("counts", "outcome", "words"),
    [
        ([4, 5], Outcome.HOST_OOM, "kernel's OOM killer ended"),
        ([4, 4], Outcome.CRASHED, "another program"),
        ([None, None], Outcome.HOST_OOM, "most likely"),
    ],
)
def test_sigkill_is_blamed_on_the_kernel_only_if_it_counted_a_kill(
    start, monkeypatch, counts, outcome, words
):
    monkeypatch.setattr(host, "oom_kills", iter(counts).__next__)
    measured = run(start(signal="SIGKILL"))
    assert measured.outcome is outcome and words in measured.reason


@pytest.mark.parametrize("status", ["RESOURCE_EXHAUSTED", "Resource exhausted"])
def test_a_step_that_has_run_out_of_memory_is_not_waited_for(start, status):
    words = (
        "OOM when allocating tensor with shape[100,12804] on /device:GPU:0 by allocator GPU_0_bfc"
    )
    line = f"W op_kernel.cc:1934] OP_REQUIRES failed at cwise_ops_common.cc:82 : {status}: {words}"
    measured = run(start(Limits(GIB, 6 * GIB, (CARD,)), gpus=1, hang=True, last_words=line))
    assert measured.outcome is Outcome.GPU_OOM
    assert f"ResourceExhaustedError: {words}" in measured.reason


def test_a_failed_allocation_is_gpu_oom_if_there_is_a_gpu():
    failed = messages.Failed("ResourceExhaustedError", "OOM when allocating tensor")
    assert outcomes.of_exception(failed, has_gpu=True)[0] is Outcome.GPU_OOM


def test_gpu_memory_is_bytes_in_use_and_the_context_not_the_pool(start):
    runner = start(Limits(GIB, 6 * GIB, (CARD,)), gpus=1, card=[GIB, 8 * GIB, 0])
    assert run(runner).peak_gpu_bytes == pytest.approx(GIB + GPU_CONTEXT_BYTES, rel=0.1)


def test_a_gpu_that_the_trainer_cannot_see_stops_everything(start):
    log = "Ignoring visible gpu device with core count: 4. The minimum required count is 8."
    with pytest.raises(TrainerError, match=r"NVML sees Card.*few cores.*--cpu"):
        run(start(Limits(GIB, 6 * GIB, (CARD,)), gpus=0, startup_log=log))


def test_a_workers_children_are_killed_even_if_one_has_just_ended(start, monkeypatch):
    ended, running = Mock(**{"kill.side_effect": psutil.NoSuchProcess(1)}), Mock()
    worker = start().pool.take("a")
    with monkeypatch.context() as patch:
        patch.setattr(psutil.Process, "children", lambda *_, **__: [ended, running])
        worker.kill()
    running.kill.assert_called_once()
