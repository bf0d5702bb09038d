"""Probes in the real worker, on the real Object Detection API."""

import json
import math
import os
import statistics
import subprocess
from pathlib import Path

import numpy as np
import pytest

from autotune.core.trial import Outcome
from autotune.core.units import GIB
from autotune.data import example as ex
from autotune.data import images
from autotune.runtime import trainer as trainers
from autotune.runtime.limits import Limits
from autotune.runtime.pool import Pool
from autotune.runtime.runner import Recording, Runner
from autotune.runtime.worker_process import Worker
from autotune.worker import messages
from tests.support import __file__ as support
from tests.support.inputs import image_bytes, record, write_records

pytestmark = pytest.mark.trainer


@pytest.mark.slow
def test_warm_probes_tell_good_from_bad_under_slow_batch_norm_and_outlive_a_divergence(
    demo, prober, tmp_path
):
    demo.edit("decay: 0.95", "decay: 0.997")
    probe = prober()
    first, paused = probe(0.004, 150, save_to=str(tmp_path / "weights"))
    resuming = {"first_step": 150, "resume_from": str(tmp_path / "weights/ckpt-0")}
    _, kept = probe(0.004, 151, earlier_average=str(tmp_path / "weights/best/step-150"), **resuming)
    _, decayed = probe(0.004, 300, decay=0.9)
    diverged, _ = probe(1e4, 300, epsilon=1e-6)
    resumed, good = probe(0.004, 300, **resuming)

    assert diverged.outcome is Outcome.DIVERGED and diverged.steps < 30
    start, end, going_on = (
        statistics.median(loss for _, loss in part)
        for part in (first.loss_curve[:9], first.loss_curve[-9:], resumed.loss_curve[:9])
    )
    assert resumed.loss_curve[0][0] == 151 and going_on < (start + end) / 2 < start
    assert kept == pytest.approx(paused, abs=0.05)
    assert good > 0.25 and decayed < good / 3
    assert (
        first.images_per_second and first.peak_host_bytes > GIB / 2 and first.peak_gpu_bytes is None
    )
    assert resumed.cold_start_seconds is None


@pytest.mark.slow
def test_a_warm_probe_gives_the_same_losses_as_the_real_step_whatever_ran_before_it(
    trainer, demo, tmp_path
):
    command = [
        trainer.launch.python,
        Path(support).with_name("same_losses.py"),
        demo.config,
        tmp_path,
    ]
    environment = {**os.environ, **trainer.launch.on_cpu().environment}
    losses = json.loads(subprocess.check_output(command, env=environment))
    assert len(set(losses["warm"])) == 6
    assert losses["warm"] == pytest.approx(losses["library"], rel=1e-5)
    assert "the loss was" in losses["divergence"]
    assert losses["afterwards"] == losses["promoted"] == losses["warm"]
    first_seed, resumed_seed = losses["seeds"]
    assert first_seed != resumed_seed  # which would repeat the first batches


@pytest.mark.slow
def test_the_fast_convolutions_differ_from_tensorflows_only_by_rounding(trainer):
    command = [trainer.launch.python, Path(support).with_name("same_convolutions.py")]
    environment = {**os.environ, **trainer.launch.on_cpu().environment, **messages.FAST_KERNELS}
    assert 0 < float(subprocess.check_output(command, env=environment)) < 1e-5


def test_a_warm_worker_takes_another_input_and_refuses_another_model(demo, prober, tmp_path):
    probe = prober(probe_environment=messages.FAST_KERNELS)
    measured, _ = probe(0.004, 2, validation_images=7)
    assert measured.ok and measured.seconds_per_image
    with np.load(tmp_path / "detections.npz") as found:
        assert found["images"] == 7 and set(found["truth"][:, 0]) == set(range(7))
    demo.edit("random_horizontal_flip", "random_adjust_hue")
    assert probe(0.01, 2)[0].ok
    demo.edit("epsilon: 1.0", "epsilon: 1.0 momentum_optimizer_value: 0.5")
    refused, _ = probe(0.004, 2)
    assert refused.outcome is Outcome.CRASHED and "built from another config" in refused.reason


@pytest.mark.slow
@pytest.mark.parametrize("tf1", [False, True])
def test_a_probe_reads_from_its_first_record_whatever_its_worker_read_before(
    trainer, demo, prober, tf1
):
    with_box = record(boxes=[(0, 0, 0.5, 0.5)])
    write_records(demo.train, [with_box] * 1000 + [record(boxes=[])] * 1000)
    demo.edit("train_input_reader {", "train_input_reader { shuffle_buffer_size: 8")
    demo.edit("data_augmentation_options { random_horizontal_flip {} }", "")
    demo.edit("_v1_keras", "_v1" if tf1 else "_v1_keras")
    variables = {messages.TF1_VARIABLE: "1"} if tf1 else {}
    probe = prober(environment={**trainer.launch.environment, **variables})
    later, first, later_again, first_again = (
        probe(1e-9, 2, first_record=start)[0].loss_curve[0][1] for start in (1200, 0, 1200, 0)
    )
    assert (later_again, first_again) == pytest.approx((later, first), rel=0.01)
    assert later != pytest.approx(first, rel=0.1)


@pytest.mark.slow
def test_a_probe_scores_the_files_and_classes_that_the_real_evaluation_would(
    demo, prober, tmp_path
):
    """Patterns match dotfiles, a weight of 0 skips its files, and the label map has no class 2."""
    for name, class_id in (("b.val", 3), (".a.val", 1), ("c.val", 2), ("skipped", 1)):
        labels = {ex.CLASS_ID: [class_id], ex.CLASS_TEXT: None}
        write_records(demo.folder / name, [record(labels)])
    demo.label_map.write_text("item { id: 1 name: 'disc' } item { id: 3 name: 'other' }")
    demo.edit(f'"{demo.val}"', f'"{demo.folder}/*.val" input_path: "{demo.folder}/skipped"')
    demo.edit("eval_input_reader {", "eval_input_reader { sample_from_datasets_weights: [1, 0]")
    measured, _ = prober()(0.004, 2)
    assert measured.ok, measured.reason
    with np.load(tmp_path / "detections.npz") as found:
        assert found["images"] == 3 and found["truth"][:, :2].tolist() == [[0, 0], [1, 2]]


@pytest.mark.parametrize("variables", [{}, {messages.TF1_VARIABLE: "1"}], ids=["TF2", "TF1"])
def test_the_test_convolution_runs(trainer, variables):
    launch = trainer.launch.with_environment(**variables)
    assert trainers.ask(launch, messages.CheckGpus(), math.inf) == []


@pytest.mark.slow
def test_a_real_probe_that_passes_the_limit_is_killed(demo, prober):
    demo.edit("height: 128 width: 128", "height: 2048 width: 2048")
    measured, _ = prober(limit_bytes=2 * GIB)(0.004, 5)
    assert measured.outcome is Outcome.HOST_OOM and "over the limit" in measured.reason


@pytest.mark.slow
def test_a_probe_splits_its_batch_among_replicas(prober):
    measured, _ = prober(script=Path(support).with_name("two_replicas.py"))(0.004, 40)
    assert measured.ok, measured.reason
    assert measured.loss_curve[-1][1] < measured.loss_curve[0][1]


def test_a_worker_ends_when_its_driver_is_gone(trainer, tmp_path):
    with Worker(trainer.launch, tmp_path / "log") as worker:
        worker._process.stdin.close()
        assert worker._process.wait(timeout=120) == 0


@pytest.mark.slow
def test_remote_files_are_read_through_the_trainers_file_system(library, demo):
    (copy,) = library.fetch(f"file://{demo.folder}/demo_v*.record")
    assert copy.whole and copy.local.read_bytes() == demo.val.read_bytes()


DECODE = """
import json, pathlib, sys, tensorflow as tf
def decodes(data):
    try:
        decode = tf.io.decode_jpeg if tf.io.is_jpeg(data) else tf.io.decode_image
        return len(decode(data, channels=3).shape) == 3
    except tf.errors.OpError:
        return False
print(json.dumps({p.name: decodes(p.read_bytes()) for p in pathlib.Path(sys.argv[1]).iterdir()}))
"""


@pytest.mark.slow
def test_an_image_is_refused_exactly_when_tensorflow_cannot_decode_it(trainer, tmp_path):
    modes = {
        "JPEG": ["RGB", "L", "CMYK"],
        "PNG": ["RGB", "RGBA", "P", "1", "I;16"],
        "BMP": ["RGB", "L", "RGBA", "1"],
        "GIF": ["P"],
        "TIFF": ["RGB"],
        "WEBP": ["RGB"],
    }
    samples = {
        f"{kind} {mode}": image_bytes(kind, mode=mode) for kind in modes for mode in modes[kind]
    }
    samples["JPEG progressive"] = image_bytes(progressive=True)
    samples |= {f"{name} cut": data[: len(data) * 3 // 4] for name, data in samples.items()}
    jpeg, png = samples["JPEG RGB"], samples["PNG RGB"]
    samples |= {
        "JPEG with a trailer": jpeg + b"trailer",
        "JPEG without its end": jpeg[:-2],
        "JPEG with a stray marker": jpeg[:-100] + b"\xff\x42" + jpeg[-98:],
        "JPEG with zeroed data": jpeg[:-100] + bytes(50) + jpeg[-50:],
        "PNG with a flipped bit": png[:100] + bytes([png[100] ^ 1]) + png[101:],
        "PNG with a trailer": png + b"trailer",
    }
    accepted = {}
    for name, data in samples.items():
        (tmp_path / name).write_bytes(data)
        try:
            accepted[name] = images.dimensions(data) == (48, 64)
        except images.Undecodable:
            accepted[name] = False
    assert accepted == json.loads(
        subprocess.check_output([trainer.launch.python, "-c", DECODE, tmp_path])
    )


@pytest.mark.slow
def test_an_evaluation_that_runs_out_of_memory_is_named_so(trainer, demo, tmp_path):
    """The Object Detection API's loop would take the error for the end of the data."""
    demo.edit("height: 128", "height: 1536")
    demo.edit("width: 128", "width: 1536")
    demo.edit("depth_multiplier: 0.25", "depth_multiplier: 1")
    launch = trainer.launch.with_environment(
        **messages.POOLED_CPU, TF_CPU_BFC_MEM_LIMIT_IN_MB="320"
    )
    recording = Recording(batch_size=1)
    with Pool(launch, Limits(8 * GIB, cpu=True), tmp_path) as pool:
        Runner(pool).run("evaluation", messages.Weigh(str(demo.config), 40), recording)
    outcome, reason = recording.ending
    assert outcome.out_of_memory and "ResourceExhaustedError" in reason
