"""A worker names the cause of its own failure."""

import pytest

from autotune.worker import messages
from autotune.worker.messages import Cause, Failed

GRAPH_ERROR = "Graph execution error:\n" + '  File "model.py", line 1, in call\n' * 2000


def raised(name, message, file):
    try:
        exec(compile("raise error", file, "exec"), {"error": type(name, (Exception,), {})(message)})
    except Exception as error:
        return messages.decode(messages.encode(Failed.of(error)))


@pytest.mark.parametrize(
    ("name", "message", "cause"),
    [
        ("ValueError", "Unknown preprocessing step.", Cause.REFUSED),
        ("InvalidArgumentError", "assertion failed: [[0.5]]", Cause.REFUSED),
        ("InvalidArgumentError", "LossTensor is inf or nan.", Cause.NOT_FINITE),
        ("NotFoundError", GRAPH_ERROR + "No algorithm worked!" + GRAPH_ERROR, Cause.DEVICE_MEMORY),
        ("ResourceExhaustedError", GRAPH_ERROR, Cause.DEVICE_MEMORY),
        ("ResourceExhaustedError", "on /device:CPU:0 by allocator cpu", Cause.HOST_MEMORY),
        ("ResourceExhaustedError", "ckpt-1; No space left on device", Cause.DISK_FULL),
        ("ResourceExhaustedError", "Too many open files", Cause.UNKNOWN),
        ("KeyError", "'x'", Cause.UNKNOWN),
    ],
    ids=lambda value: value[:30],
)
def test_the_cause_of_an_error_in_the_library_reaches_the_driver(name, message, cause):
    assert raised(name, message, "/site/object_detection/inputs.py").cause is cause


def test_a_value_error_of_our_own_is_not_blamed_on_the_config():
    assert raised("ValueError", "bad shape", "/site/worker/probing.py").cause is Cause.UNKNOWN
