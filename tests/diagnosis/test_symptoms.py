"""Tests the explanations of runs that print no error. The logs here are model-written."""

import json
import math

import pytest

from autotune.diagnosis.log_rules import rules
from tests.support.logs import (
    NOISE,
    ON_CPU,
    SHUTDOWN,
    START,
    ap,
    failure,
    of_bytes,
    of_text,
    steps,
)

TF1_START = """\
INFO:tensorflow:Running training and evaluation locally (non-distributed).
INFO:tensorflow:Create CheckpointSaverHook.
INFO:tensorflow:Saving checkpoints for 0 into out/model.ckpt."""
TRACING = "INFO:tensorflow:depth of additional conv before box predictor: 0"
FILLING = (
    "I shuffle_dataset_op.cc:390] Filling up shuffle buffer (this may take a while): 733 of 2048"
)
LARGE = "tcmalloc: large alloc 3019898880 bytes == 0x55d2c000 @  0x7f41 0x7f3e"
UNUSED = "WARNING:tensorflow:Unresolved object in checkpoint: (root).optimizer's state 'm' for (root).model"
ON_WINDOWS = r"WARNING:tensorflow:From D:\conda\envs\od\lib\site-packages\tensorflow\ops.py:45: old"
IN_TRACING = '  File "autograph/pyct/parser.py", line 7, in parse_entity\nKeyboardInterrupt'
IN_READER = '  File "distribute/input_lib.py", line 570, in get_next\nKeyboardInterrupt'
EVALUATION = """\
WARNING:tensorflow:Forced number of epochs for all eval validations to be 1.
INFO:tensorflow:Reading unweighted datasets: ['val.record']
INFO:tensorflow:Waiting for new checkpoint at out"""


def estimator_steps(last, seconds, every=100):
    return "\n".join(
        f"INFO:tensorflow:loss = {0.4 + 200 / step:.4f}, step = {step} ({seconds * every:.3f} sec)"
        for step in range(every, last + 1, every)
    )


def scored(step, value):
    """Return an evaluation as TF2 logs it, with COCO's table before the step."""
    return f"""\
INFO:tensorflow:Found new checkpoint at out/ckpt-{step // 1000 + 1}
{ap(value)}
INFO:tensorflow:Eval metrics at step {step}
INFO:tensorflow:\t+ DetectionBoxes_Precision/mAP: {value:f}
INFO:tensorflow:\t+ DetectionBoxes_Precision/mAP@.50IOU: {min(1, 2 * value):f}
INFO:tensorflow:\t+ PascalBoxes_Precision/mAP@0.5IOU: {min(1, 2 * value):f}"""


def cosine(total, warmup, last=2000):
    def learning_rate(step):
        if step < warmup:
            return 0.004 + 0.036 * step / warmup
        return 0.02 * (1 + math.cos(math.pi * min(1, (step - warmup) / (total - warmup))))

    return "\n".join(steps(s, s, rate=learning_rate(s)) for s in range(100, last + 1, 100))


def burnt_in(decay):
    rates = {step: 0.04 * decay(step - 500) for step in range(500, 2001, 100)}
    return "\n".join([steps(400, rate=0.001), *(steps(s, s, rate=r) for s, r in rates.items())])


def regularized(last, regularization):
    report = "Step {} per-step time 0.3s\n 'Loss/regularization_loss': {},\n 'Loss/total_loss': {},"
    return "\n".join(
        report.format(step, regularization(step), regularization(step) + 0.1 + 90 / step)
        for step in range(100, last + 1, 100)
    )


@pytest.mark.parametrize(
    ("log", "cause", "words"),
    [
        # The run ends before its first step.
        ([TF1_START], "unknown", "its first step never ended"),
        (["Starting Queues.", "global_step/sec: 0"] * 2, "unknown", "Empty record files"),
        ([START, NOISE, TRACING], "unknown", "until step 100"),
        ([START, TRACING, UNUSED], "bad_checkpoint", "already holds a checkpoint"),
        ([ON_CPU, START, "Process finished with exit code 0"], "bad_checkpoint", "num_steps"),
        ([ON_CPU, START, failure(IN_READER)], "bad_data", "its first batch"),
        ([START, TRACING, failure(IN_TRACING), UNUSED], "unknown", "No step was logged"),
        ([START, FILLING, "Shuffle buffer filled."], "unknown", "No step was logged"),
        # It dies for lack of memory, with no Killed line.
        ([TF1_START, LARGE, "user@box:~$"], "host_oom", "host memory"),
        ([START, steps(700), LARGE], "host_oom", "no step follows"),
        ([START, FILLING], "host_oom", "shuffle buffer"),
        ([START, steps(300), "State: OUT_OF_MEMORY (exit code 0)"], "host_oom", "scheduler"),
        ([steps(300), "Container is running beyond physical memory limits"], "host_oom", "killed"),
        # It is slow.
        ([TF1_START, estimator_steps(400, 12)], "unknown", "a step takes 12.0 s"),
        ([START, steps(300, seconds=8.5)], "unknown", "autotune shrink"),
        ([START, steps(800), steps(1400, 900, seconds=3)], "unknown", "took 0.4 s earlier"),
        ([ON_WINDOWS, ON_CPU, TF1_START, estimator_steps(300, 9), "^C"], "environment", "CPU"),
        # It gives a poor model.
        ([START, regularized(900, lambda step: 31_000 - step)], "diverged", "regularization"),
        ([START, regularized(1500, lambda s: 0.9 + 12 * (s > 700))], "diverged", "12.9"),
        ([steps(1500, loss=412)], "diverged", "still 412"),
        ([START, cosine(50_000, 5000)], "unknown", "The run ended inside its warm-up"),
        ([START, cosine(10_000, 150)], "unknown", "In a cosine schedule, set total_steps"),
        ([START, cosine(10_000, 0)], "unknown", "The run ended at 90% of its peak"),
        ([cosine(25_000, 1000, last=5000)], "unknown", "If that was the last step"),
        ([START, cosine(1300, 100)], "unknown", "is 0 at the last 8 reports"),
        ([estimator_steps(9000, 0.3), scored(9000, 0.007)], "not_learning", "AP is 0.007"),
        ([START, steps(2000), EVALUATION, scored(2000, 0.002)], "not_learning", "AP is 0.002"),
        ([EVALUATION, scored(1000, 0.5), scored(2000, 0.3)], "unknown", "0.500 at step 1,000"),
        (
            [EVALUATION, scored(3000, 0.2), EVALUATION, scored(2000, 0.6), "^C"],
            "unknown",
            "peaked at 0.600 at step 2,000 and fell to 0.200",
        ),
    ],
)
def test_a_run_without_a_traceback_is_explained_by_what_it_did(log, cause, words):
    found = of_text(*log)
    assert found.cause == cause and words in found.advice and found.evidence


@pytest.mark.parametrize(
    "log",
    [
        [START, NOISE, FILLING, LARGE, TRACING, cosine(2000, 200)],
        [START, LARGE, cosine(25_000, 1000, last=1000)],
        [START, steps(2000)],
        [START, *(steps(s, s, rate=0.04 * 0.95 ** (s / 800)) for s in range(100, 2001, 100))],
        [START, *(steps(s, s, rate=0.04 * 0.95 ** (s // 1000)) for s in range(100, 2001, 100))],
        [START, burnt_in(lambda step: 0.95 ** (step // 700))],
        [START, burnt_in(lambda step: 0.95 ** (step / 700))],
        [START, regularized(2000, lambda _: 0.78)],
        [START, steps(100, seconds=6), steps(2000, 200)],
        ["global step 1: loss = 3.1 (21.5 sec/step)", "global step 2: loss = 3.0 (6.2 sec/step)"],
        [START, steps(2000), EVALUATION, scored(1000, 0.41), scored(2000, 0.37), "^C"],
        [EVALUATION, LARGE, scored(0, 0), scored(200, 0.004)],
        [ON_WINDOWS, START, steps(700), "^C"],
    ],
)
def test_a_sound_run_gets_no_cause_and_no_remark(log):
    found = of_text(*log)
    assert found.cause == "unknown" and "No step" not in found.meaning
    assert [note for note in found.notes if not note.startswith("The log holds")] == []


@pytest.mark.parametrize(
    ("log", "best"),
    [
        ([START, steps(300)], (None, None)),
        ([steps(1000), scored(1000, -1)], (None, None)),
        ([EVALUATION, scored(1000, 0.4), scored(2000, 0.45)], (2000, 0.45)),
        ([steps(500), ap(0.2), steps(900, 600), ap(0.19)], (500, 0.2)),
        ([ap(0.3)], (None, 0.3)),
        ([steps(1000), scored(1000, 0.5), START, steps(1500, 1100)], (1000, 0.5)),
        ([steps(1000), scored(1000, 0.5), START, steps(300), scored(300, 0.1)], (300, 0.1)),
    ],
)
def test_the_best_step_is_of_the_model_that_the_last_run_trained(log, best):
    found = of_text(*log)
    assert (found.best_step, found.best_ap) == best


def cell(source, text="", *outputs):
    stream = {"output_type": "stream", "name": "stdout", "text": text}
    return {"cell_type": "code", "source": source, "outputs": [stream, *outputs]}


def notebook(*cells):
    return json.dumps({"nbformat": 4, "metadata": {}, "cells": list(cells)}, indent=1)


TRAIN = ["!python {script}/model_main_tf2.py \\\n", "  --model_dir=out --num_train_steps=2000"]
RAISED = {
    "output_type": "error",
    "ename": "ModuleNotFoundError",
    "evalue": "No module named 'lvis'",
    "traceback": ["\x1b[0;31mModuleNotFoundError\x1b[0m: No module named 'lvis'"],
}


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("cells", "cause", "finished"),
    [
        ([cell("import model_lib_v2", "", RAISED)], "environment", False),
        ([cell(TRAIN, steps(900, loss="nan")), cell("show()", "", RAISED)], "diverged", False),
        ([cell("setup()", "", RAISED), cell(TRAIN, steps(2000, 900))], "unknown", True),
        (
            [
                cell(TRAIN, f"{START}\r\n{steps(400)}\r\n^C".splitlines(True)),
                cell("!python model_main_tf2.py --checkpoint_dir=out", EVALUATION + "\n^C"),
                {"cell_type": "markdown", "source": "Killed"},
            ],
            "host_oom",
            False,
        ),
    ],
)
def test_a_notebook_is_explained_by_the_cells_that_train(cells, cause, finished, codec):
    found = of_bytes(notebook(*cells).encode(codec))
    assert (found.cause, found.finished) == (cause, finished)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (notebook({"cell_type": "code", "source": TRAIN, "outputs": []}), "no saved outputs"),
        (notebook(cell(TRAIN, START))[:-40], "cut off or damaged"),
        ('{"cells": [7]}', "cut off or damaged"),
    ],
)
def test_a_notebook_that_holds_no_log_says_why(text, words):
    found = of_text(text)
    assert (found.cause, found.runs) == ("unknown", 0) and words in found.advice


def test_a_run_that_was_stopped_before_its_first_step_does_not_affect_the_next():
    found = of_text(ON_CPU, START, "^C", "Found device 0 with properties", START, steps(700))
    assert (found.cause, found.runs) == ("unknown", 2)
    assert "ends without an error at step 700" in found.meaning


PREFIXES = [
    "trainer-1  | ",
    "2024-03-05T10:00:00.123Z ",
    "812.4s 311 ",
    "812.4s\t311\t",
    "[pod/trainer-x7/main] 2024-03-05T10:00:00.123+01:00 ",
    "0: ",
    "Mar  5 10:00:00 box python[4242]: ",
    "ERROR\t2024-03-05 10:00:00 +0000\tmaster-replica-0\t\t",
]
QUOTED = '  File "a.py", line 3, in run\n    fail("corrupted record at 0")\nValueError: new to us'


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_prefix_on_every_line_changes_no_diagnosis(prefix):
    endings = [failure(QUOTED), f"{steps(2000)}\n{SHUTDOWN}", failure("StopIteration")]
    for ending in [*endings, *(rule.example for rule in rules())]:
        lines = f"{START}\n{ending}".splitlines()
        assert of_text(*(prefix + line for line in lines)).advice == of_text(*lines).advice


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_traceback_is_recognised_behind_a_prefix_on_every_line(prefix):
    def explained(ending):
        lines = "\n".join([START, NOISE, steps(300), ending]).splitlines()
        return of_text(*(prefix + line for line in lines))

    crashed = explained(failure("ValueError: new to us"))
    [quoted] = crashed.evidence
    assert quoted.text.split() == f"{prefix}ValueError: new to us".split()
    assert "without an error" not in crashed.advice
    assert "was interrupted at step 300" in explained(failure(IN_TRACING)).meaning


@pytest.mark.parametrize(("value", "cause"), [(0.41, "unknown"), (0, "diverged")])
@pytest.mark.parametrize("loss", [31.0, math.nan])
def test_a_high_validation_loss_is_no_divergence_if_the_model_detects(value, cause, loss):
    total = "INFO:tensorflow:\t+ Loss/total_loss: {}".format
    tf2 = [EVALUATION, scored(1000, 0.4), total(0.9), scored(2000, value), total(loss)]
    saving = f"Saving dict for global step 2000: DetectionBoxes_Precision/mAP = {value}, Loss/total_loss = {loss}"
    tf1 = [TF1_START, estimator_steps(2000, 0.3), saving]
    assert (of_text(*tf2).cause, of_text(*tf1).cause) == (cause, cause)
    assert of_text(*tf1, f"loss = {loss}, step = 2100 (30.0 sec)").cause == "diverged"


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ([steps(300, rate=0.0)], "rate is 0 at every report"),
        ([steps(400), steps(1500, 500, rate=0.0)], "rate is 0 at the last 11 reports"),
        ([steps(300, box=0.0)], "no anchor matches"),
        ([steps(600, loss="0.0")], "loss is exactly 0"),
        ([steps(1500, loss=2.4)], "has not fallen in 1,500 steps"),
        ([steps(1000), ap(0), ap(-1, " small")], "AP is 0"),
        ([steps(1000), ap(-1)], "no labelled box"),
        (["Eval metrics at step 900", "\t+ DetectionBoxes_Precision/mAP: 0.000000"], "AP is 0"),
    ],
)
def test_a_training_that_learns_nothing(log, words):
    found = of_text(START, *log)
    assert found.cause == "not_learning" and words in found.meaning and found.evidence


@pytest.mark.parametrize(
    "log",
    [
        [NOISE, steps(500)],
        [ON_CPU, steps(500)],
        ["Could not load dynamic library 'libcudnn.so.8'; No such file or directory", steps(500)],
        [steps(200, rate=0.0), steps(500, 300)],
        [steps(1700), steps(1900, 1800, rate=0.0)],
        [steps(200, box=0.0)],
        [steps(200), ap(0), steps(1500, 300)],
        [steps(500), ap(0), steps(600, 600), ap(0.3), ap(-1, " small"), ap(0, "medium")],
        ["Eval metrics at step 0", ap(0)],
        ["Waiting for new checkpoint at a", ap(0.3), "Timed-out waiting for a checkpoint."],
        [steps(1900, 900, loss=2.4)],
        [steps(100), "Allocator (GPU_0_bfc) ran out of memory trying", steps(1900, 200)],
    ],
)
def test_healthy_logs_raise_no_alarm(log):
    found = of_text(START, *log)
    assert (found.cause, found.finished, found.runs) == ("unknown", False, 1)


@pytest.mark.parametrize(
    "log",
    [
        [ON_CPU],
        [ON_CPU, steps(200, seconds=21)],
        ["Found device 0 with properties", ON_CPU, steps(200)],
    ],
)
def test_a_fall_back_to_the_cpu_shows_in_no_step_slow_steps_or_an_unused_gpu(log):
    found = of_text(*log)
    assert found.cause == "environment" and "on the CPU" in found.meaning
    assert of_text(*log, failure("ValueError: new to us")).cause == "unknown"
