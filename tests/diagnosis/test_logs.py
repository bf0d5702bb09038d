"""Tests the explanations of errors in logs. test_symptoms.py has the runs that print none."""

import csv
import io
import re

import pytest

from autotune.api import explain as review_api
from autotune.diagnosis.explain import explain, explain_log
from autotune.diagnosis.log_rules import rules

HEALTHY = """\
W tensorflow/stream_executor/platform/default/dso_loader.cc:64] Could not load dynamic library 'libnvinfer.so.7'; No such file or directory
W bfc_allocator.cc:272] Allocator (GPU_0_bfc) ran out of memory trying to allocate 2.1GiB with freed_by_count=0. The caller indicates that this is not a failure, but may mean that there could be performance gains if more memory were available.
W cpu_allocator_impl.cc:82] Allocation of 146313216 exceeds 10% of free system memory.
I cuda_driver.cc:733] failed to allocate 7.43G (7975714816 bytes) from device: CUDA_ERROR_OUT_OF_MEMORY: out of memory
WARNING:tensorflow:Unresolved object in checkpoint: (root).model._box_predictor
INFO:tensorflow:global step 1: loss = 14.2 (0.4 sec/step)
INFO:tensorflow:global step 2: loss = 900.0 (0.4 sec/step)
INFO:tensorflow:global step 3: loss = 9.1 (0.4 sec/step)
"""


@pytest.mark.parametrize(
    ("cause", "ending"),
    [
        ("host_oom", "Killed"),
        ("host_oom", "^C"),
        ("host_oom", "run.sh: line 3:  4242 Killed                  python model_main_tf2.py"),
        ("host_oom", "[123.4] Out of memory: Killed process 4242 (python) total-vm:9kB"),
        ("host_oom", "slurmstepd: error: Detected 1 oom-kill event(s) in step 7.batch"),
        (
            "host_oom",
            "Command '['python', '-m', 'object_detection.train']' returned non-zero exit status -9",
        ),
        ("host_oom", "Process finished with exit code 137 (interrupted by signal 9: SIGKILL)"),
        ("host_oom", "The replica master 0 exited with a non-zero status of 247."),
        ("host_oom", 'UnavailableError: {"description":"EOF","grpc_status":14}'),
        (
            "host_oom",
            "tensorflow.python.framework.errors_impl.UnavailableError: Connection reset by peer",
        ),
        (
            "host_oom",
            "W gpu_host_allocator.h:44] could not allocate pinned host memory of size: 8589934592",
        ),
        (
            "host_oom",
            "ResourceExhaustedError: OOM when allocating tensor with shape[1,3024,4032,3] and type float on /job:localhost/replica:0/task:0/device:CPU:0 by allocator cpu",
        ),
        ("host_oom", "  what():  std::bad_alloc"),
        (
            "gpu_oom",
            "ResourceExhaustedError: OOM when allocating tensor with shape[64,96,150,150] and type float on /job:localhost/replica:0/task:0/device:GPU:0 by allocator GPU_0_bfc",
        ),
        ("gpu_oom", "Could not create cudnn handle: CUDNN_STATUS_ALLOC_FAILED"),
        (
            "diverged",
            "INFO:tensorflow:Error reported to Coordinator: LossTensor is inf or nan. : Tensor had NaN values",
        ),
        ("diverged", " 'Loss/total_loss': nan,"),
        ("diverged", " 'Loss/total_loss': np.float32(1.3e+16),"),
        ("diverged", "INFO:tensorflow:Step 900 per-step time 0.2s loss=88012.5"),
        ("bad_data", "DataLossError: corrupted record at 0"),
        ("bad_data", "InvalidArgumentError: assertion failed: [[0.66]] [[0.27]]"),
        (
            "bad_data",
            "InvalidArgumentError: assertion failed: [maximum box coordinate value is larger than 1.100000: ] [1.3]",
        ),
        (
            "bad_data",
            "InvalidArgumentError: Unknown image file format. One of JPEG, PNG, GIF, BMP required.",
        ),
        (
            "bad_config",
            'google.protobuf.text_format.ParseError: 58:3 : Message type "TrainConfig" has no field named "batchsize".',
        ),
        (
            "bad_config",
            "NotFoundError: PATH_TO_BE_CONFIGURED/label_map.txt; No such file or directory",
        ),
        (
            "bad_config",
            "ValueError: ssd_inception_v2 is not supported. See `model_builder.py` for features extractors",
        ),
        (
            "bad_checkpoint",
            "NotFoundError: Unsuccessful TensorSliceReader constructor: Failed to find any matching files for a/ckpt-0",
        ),
        (
            "bad_checkpoint",
            "AssertionError: Some Python objects were not bound to checkpointed values",
        ),
        (
            "bad_checkpoint",
            "DataLossError: Unable to open table file a: not an sstable (bad magic number)",
        ),
    ],
)
def test_an_error_gives_its_cause_and_its_line(cause, ending):
    found = explain((HEALTHY + ending).splitlines())
    assert found.cause == cause
    assert (found.evidence[-1].line, found.evidence[-1].text) == (9, ending.strip())
    assert "autotune" in found.advice


@pytest.mark.parametrize(
    "log",
    [
        HEALTHY,
        "",
        "global step 1: loss = 98000000.0\nglobal step 2: loss = 200000000.0\nglobal step 9: loss = 4.0",
        "global step 137: loss = 2.47\nexit status 0\nreturned 137 images",
    ],
)
def test_alarming_lines_of_a_healthy_run_are_ignored(log):
    assert explain(log.splitlines()).cause == "unknown"


def test_the_first_cause_outranks_what_followed_from_it():
    assert explain(["loss = 3.0", "loss = nan", "Killed"]).cause == "diverged"
    assert explain(["DataLossError: truncated record at 9", "exit status 137"]).cause == "bad_data"


def of_bytes(raw):
    return explain_log(io.BufferedReader(io.BytesIO(raw)))


def of_text(*parts):
    return of_bytes("\n".join(parts).encode())


START = """\
INFO:tensorflow:Using MirroredStrategy with devices ('/job:localhost/replica:0/task:0/device:GPU:0',)
INFO:tensorflow:Maybe overwriting train_steps: 2000
INFO:tensorflow:Reading unweighted datasets: ['train.record']"""
ON_CPU = (
    "W gpu_device.cc:1850] Cannot dlopen some GPU libraries.\nSkipping registering GPU devices..."
)
NOISE = """\
E cuda_dnn.cc:9261] Unable to register cuDNN factory: Attempting to register factory for plugin cuDNN
/lib/tensorflow_io/ops.py:98: UserWarning: unable to load libtensorflow_io_plugins.so
caused by: ['/lib/libtensorflow_io_plugins.so: undefined symbol: _ZN3tsl6StatusC1']
W redzone_allocator.cc:312] Internal: Invoking ptxas not supported on Windows
W asm_compiler.cc:111] *** WARNING *** You are using ptxas 11.0, which is older than 11.1.
W gpu_backend_lib.cc:530] Can't find libdevice directory ${CUDA_DIR}/nvvm/libdevice. This may result in failures
WARNING:tensorflow:AutoGraph could not transform <function f> and will run it as-is.
Cause: module 'gast' has no attribute 'Index'
W local_rendezvous.cc:404] Local rendezvous is aborting with status: OUT_OF_RANGE: End of sequence"""
SHUTDOWN = """\
Exception ignored in: <function Pool.__del__ at 0x7f3c>
Traceback (most recent call last):
  File "/usr/lib/python3.8/multiprocessing/pool.py", line 268, in __del__
ImportError: sys.meta_path is None, Python is likely shutting down"""


def steps(last, first=100, loss=None, box=0.2, rate=0.04, seconds=0.4):
    """Return step reports as TF2 logs them, which is twice each."""
    return "\n".join(
        f"{prefix}Step {step} per-step time {seconds:.3f}s\n{prefix}{{'Loss/classification_loss': 0.5,\n"
        f" 'Loss/localization_loss': {box},\n 'Loss/total_loss': {loss or 0.5 + 200 / step},\n"
        f" 'learning_rate': {rate}}}"
        for step in range(first, last + 1, 100)
        for prefix in ("INFO:tensorflow:", "I0305 10:00:00.000000 1400 model_lib_v2.py:705] ")
    )


def ap(value, area="   all"):
    return f" Average Precision  (AP) @[ IoU=0.50:0.95 | area={area} | maxDets=100 ] = {value:.3f}"


def failure(error, script="model_main_tf2.py"):
    return f'Traceback (most recent call last):\n  File "{script}", line 114, in <module>\n    run()\n{error}'


@pytest.mark.parametrize("rule", rules(), ids=lambda rule: rule.example.splitlines()[-1][:50])
def test_every_rule_explains_its_own_example(rule):
    found = of_text(START, rule.example)
    assert found.cause is rule.cause and not found.finished
    assert found.meaning.startswith(rule.meaning.partition("{name}")[0])
    assert found.evidence[-1].text == rule.example.splitlines()[-1].strip()
    assert "{" not in found.advice
    assert ("`autotune estimate" in found.advice) == found.cause.endswith("_oom")


@pytest.mark.parametrize(("folder", "count"), [("reported", 37), ("symptoms", 13)])
def test_every_shared_log_gets_its_expected_cause_and_advice(shared, folder, count):
    with (shared / folder / "expected.tsv").open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["command"] == "explain"]
    assert len(rows) >= count
    for row in rows:
        found = review_api.explain(shared / folder / row["file"])
        assert found.cause == row["expected"], row["file"]
        assert re.search(row["regex"], found.advice, re.IGNORECASE), row["file"]
        assert found.evidence, row["file"]
        assert folder == "symptoms" or not found.finished, row["file"]


def raised_in(file, error):
    return failure(f'  File "{file}", line 9, in call\n    run()\n{error}')


CUT_OFF = SHUTDOWN.rpartition("\n")[0]


@pytest.mark.parametrize("between", ["KeyboardInterrupt", START.splitlines()[0]])
def test_an_ignored_exception_hides_no_later_error(between):
    found = of_text(START, steps(200), CUT_OFF, between, "DataLossError: truncated record at 9")
    assert found.cause == "bad_data"


def test_a_traceback_says_nothing_about_the_next_runs_error():
    earlier, error = raised_in("label_map_util.py", "ValueError: new to us"), "ParseError: 3:1 : x"
    assert of_text(START, earlier, START, error).meaning == of_text(START, error).meaning


NO_FIELD = 'ParseError: 172:3 : Message type "object_detection.protos.{}" has no field named "fine_tune_checkpoint_version".'


@pytest.mark.parametrize(
    ("log", "cause", "words"),
    [
        (NO_FIELD.format("TrainConfig"), "environment", "older than"),
        (NO_FIELD.format("EvalConfig"), "bad_config", "does not parse"),
        (
            'ValueError: Protocol message StringIntLabelMapItem has no field "frequency"',
            "environment",
            "protoc",
        ),
        ("AttributeError: 'TrainConfig' object has no attribute 'freeze'", "environment", "protoc"),
        ("NotFoundError: checkpoints/pipeline.config; No such file", "bad_config", "not exist"),
        (
            "NotFoundError: ckpt/ckpt-0.data-00000-of-00001; No such file",
            "bad_checkpoint",
            "missing",
        ),
        ("NotFoundError: Restoring from checkpoint failed. A key", "bad_checkpoint", "not match"),
        (
            "DataLossError: Unable to open table file a: NewRandomAccessFile failed to Create/Open: a : Access is denied.",
            "bad_checkpoint",
            "names a folder",
        ),
        (
            raised_in(
                "training/tracking/base.py",
                "ValueError: Tensor's shape (36,) is not compatible with supplied shape (42,)",
            ),
            "bad_checkpoint",
            "num_classes",
        ),
        (
            raised_in("site-packages/a.py", "TypeError: 'type' object is not subscriptable"),
            "environment",
            "version of Python",
        ),
        (raised_in("my_settings.py", "SyntaxError: invalid syntax"), "unknown", "No known cause"),
    ],
)
def test_errors_that_resemble_another_cause(log, cause, words):
    found = of_text(START, log)
    assert found.cause == cause and words in found.advice


def test_a_cudnn_mismatch_is_not_called_a_lack_of_memory():
    found = of_text(
        "Loaded runtime CuDNN library: 8.0.5 but source was compiled with: 8.1.0.",
        failure("UnknownError: Failed to get convolution algorithm."),
    )
    assert found.cause == "environment" and "2.5 to 2.11, 11.2 and 8.1" in found.advice


@pytest.mark.parametrize(
    "versions",
    [
        "2.0, 10.0 and 7.4",
        "2.16 and 2.17, 12.3 and 8.9",
        "2.18 to 2.21, 12.5 and 9.3",
        "2.22, 12.5 and 9.10",
    ],
)
def test_no_dnn_is_blamed_on_the_install_with_the_versions_that_work(versions):
    found = of_text(
        failure('  File "object_detection/models/keras_models/mobilenet_v2.py", line 9, in call'),
        "ValueError: Exception encountered when calling layer 'Conv1'",
        "INVALID_ARGUMENT: No DNN in stream executor.",
    )
    assert found.cause == "environment" and "install" in found.meaning and versions in found.advice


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
