import io

import pytest

from autotune.check.explain import explain, read_lines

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
def test_the_cause_and_the_line_that_shows_it(cause, ending):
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
def test_alarming_lines_of_a_healthy_run_mislead_nothing(log):
    assert explain(log.splitlines()).cause == "unknown"


def test_the_first_cause_outranks_what_followed_from_it():
    assert explain(["loss = 3.0", "loss = nan", "Killed"]).cause == "diverged"
    assert explain(["DataLossError: truncated record at 9", "exit status 137"]).cause == "bad_data"


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_logs_in_any_encoding_with_colours_and_endless_lines(codec):
    raw = ("é" * 50_000 + "\r\n\x1b[31mKilled\x1b[0m\r\n").encode(codec)
    found = explain(read_lines(io.BufferedReader(io.BytesIO(raw))))
    assert (found.cause, found.evidence[0].line) == ("host_oom", 2)
