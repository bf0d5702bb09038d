"""Tests which run in a log is explained, and whether that run finished."""

import pytest

from autotune.api import explain as review_api
from autotune.diagnosis.explain import explain
from tests.support.logs import NOISE, SHUTDOWN, START, ap, failure, of_text, steps


@pytest.mark.parametrize(
    ("log", "cause", "finished"),
    [
        ([START, NOISE, steps(2000), SHUTDOWN], "unknown", True),
        (
            ["global step 9: loss = 2.0", "Finished training! Saving model to disk."],
            "unknown",
            True,
        ),
        (["loss = 2.0, step = 100", "INFO:tensorflow:Loss for final step: 1.9."], "unknown", True),
        ([steps(300), "Process finished with exit code 0"], "unknown", True),
        ([steps(300), "Process finished with exit code 1"], "unknown", False),
        ([START, steps(1000), steps(2000, 1100, loss="nan")], "diverged", True),
        ([START, steps(2000), ap(0)], "not_learning", True),
        ([START, steps(2000), failure("OSError: No space left on device")], "environment", False),
    ],
)
def test_a_finished_run_is_recognised(log, cause, finished):
    found = of_text(*log)
    assert (found.cause, found.finished) == (cause, finished)
    assert ("The run finished" in found.advice) == (finished and cause == "unknown")


TYPO = failure('ParseError: 1:3 : Message type "TrainConfig" has no field named "a".')


@pytest.mark.parametrize(
    ("log", "cause", "runs"),
    [
        ([TYPO, START, steps(2000)], "unknown", 2),
        ([START, steps(300, loss="nan"), START, steps(200), "Killed"], "host_oom", 2),
        ([START, steps(2000), START, TYPO], "bad_config", 2),
        ([TYPO, failure("ModuleNotFoundError: No module named 'lvis'")], "environment", 2),
        ([steps(900), "Killed", steps(1000, 800)], "unknown", 2),
        (
            [steps(900), "Killed", failure("ModuleNotFoundError: No module named 'a'")],
            "environment",
            2,
        ),
        ([TYPO, failure("CalledProcessError: Command returned 1.", "train.py")], "bad_config", 1),
        (
            [TYPO, "During handling of the above exception", failure("TypeError: a")],
            "bad_config",
            1,
        ),
        ([START, steps(300, loss="nan"), "Reading unweighted datasets: ['val']"], "diverged", 1),
    ],
)
def test_the_last_run_counts(log, cause, runs):
    found = of_text(*log)
    assert (found.cause, found.runs) == (cause, runs)


@pytest.mark.parametrize(
    "afterwards",
    [
        " Average Precision  (AP) @[ IoU=0.50:0.95 | area=   all | maxDets=100 ] = 0.000\nINFO:tensorflow:Eval metrics at step 0\nINFO:tensorflow:\t+ DetectionBoxes_Precision/mAP: 0.000000",
        "INFO:tensorflow:depth of additional conv before box predictor: 0\nINFO:tensorflow:Assets written to: exported/saved_model/assets",
    ],
)
def test_a_scripts_later_evaluation_or_export_hides_no_crash_at_the_first_step(afterwards):
    start = "I cpu_feature_guard.cc:193] This TensorFlow binary is optimized with oneDNN"
    crash = "ResourceExhaustedError: OOM when allocating tensor with shape[64] on /device:GPU:0 by allocator GPU_0_bfc"
    waiting = "INFO:tensorflow:Found new checkpoint at ckpt-1" if "Eval" in afterwards else ""
    assert (
        explain(f"{start}\n{crash}\n{start}\n{waiting}\n{afterwards}".split("\n")).cause
        == "gpu_oom"
    )


def test_autotunes_own_output_is_not_taken_for_a_killed_run(tmp_path):
    output = "Trainer: the built-in trainer (Python 3.11.7, TensorFlow 2.20.0)\nStep 1,000 of 1,000: loss 0.53\n"
    (tmp_path / "train.log").write_text(output)
    assert "Give the model folder" in review_api.explain(tmp_path / "train.log").fix
