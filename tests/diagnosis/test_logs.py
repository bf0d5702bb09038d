"""Tests the explanations of errors in logs. test_symptoms.py has the runs that print none."""

import csv
import re

import pytest

from autotune.api import explain as review_api
from autotune.diagnosis.explain import explain
from autotune.diagnosis.log_rules import rules
from tests.support.logs import HEALTHY, SHUTDOWN, START, failure, of_text, steps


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
