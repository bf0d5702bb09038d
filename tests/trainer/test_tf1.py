"""TF1 configs on the built-in trainer."""

import pytest

from autotune.core.trial import Outcome
from autotune.data.checkpoint import latest_in
from autotune.worker import messages
from tests.trainer.test_end_to_end import autotune

pytestmark = [pytest.mark.trainer, pytest.mark.slow]


@pytest.fixture
def probe(demo, prober, trainer):
    demo.edit("_v1_keras", "_v1")
    demo.edit("decay: 0\n", "decay: 0.9\n")
    demo.edit("use_moving_average: false", "")
    demo.edit("decay: 0.95", "decay: 0.9997")
    return lambda: prober(
        environment={**trainer.launch.environment, messages.TF1_VARIABLE: "1"},
    )


def test_warm_probes_learn_under_slow_batch_norm_and_outlive_a_divergence(demo, probe):
    warm = probe()
    diverged, _ = warm(1e9, 100, epsilon=1e-8)
    assert diverged.outcome is Outcome.DIVERGED
    demo.edit("random_horizontal_flip", "random_vertical_flip")
    measured, ap50 = warm(0.04, 200)
    assert measured.ok and measured.seconds_per_image and ap50 > 0.25
    assert measured.cold_start_seconds is None


def test_train_resumes_a_probe_keeps_moving_averages_and_its_checkpoint_loads_or_is_refused(
    demo, probe, tmp_path
):
    demo.edit("decay: 0.9997", "decay: 0.9")
    demo.edit("0.004\n", "0.04\n")
    demo.edit("eval_config {", "eval_config { use_moving_averages: true")
    demo.edit("rms_prop_optimizer", "moving_average_decay: 0.9 rms_prop_optimizer")
    own = tmp_path / "pipeline.config"
    own.write_text("# the user's own")
    warm = probe()
    warm(0.04, 150, save_to=str(tmp_path))
    saved = {"resume_from": latest_in(tmp_path), "earlier_average": latest_in(tmp_path / "best")}
    resumed, _ = warm(0.04, 160, first_step=150, **saved)
    assert resumed.loss_curve[0][0] == 151
    trained, _ = autotune(tmp_path, "train", demo.config, "--model-dir", tmp_path, "--steps", 200)
    assert (trained["resumed_from_step"], trained["steps"]) == (150, 200) and trained["ap50"] > 0.25
    assert own.read_text() == "# the user's own"

    export, _ = autotune(tmp_path, "export-model", ".", "--out", "export", "--checkpoint", "latest")
    assert export["ap"] == export["checkpoint_ap"] == pytest.approx(trained["ap"], abs=0.002)
    assert (tmp_path / "export/frozen_inference_graph.pb").stat().st_size > 100_000

    checkpoint = f"fine_tune_checkpoint: '{trained['checkpoint']}' from_detection_checkpoint: true load_all_detection_checkpoint_vars: true"
    demo.edit("batch_size: 8", f"batch_size: 8 {checkpoint}")
    measured, ap50 = probe()(1e-9, 2)
    assert measured.restored_variables > 100 and ap50 > 0.25

    demo.edit("depth_multiplier: 0.25", "depth_multiplier: 0.75")
    measured, _ = probe()(1e-9, 2)
    assert measured.outcome is Outcome.INVALID and "fine_tune_checkpoint_type" in measured.reason
