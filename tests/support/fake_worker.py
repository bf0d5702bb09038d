"""A real process that speaks the worker's protocol, and really takes memory, leaks, hangs or dies.

FAKE_WORKER holds its behaviour as JSON.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

from autotune.worker import messages

MIB = 1 << 20
behaviour = json.loads(os.environ.get("FAKE_WORKER", "{}"))
held = []


def emit(event):
    sys.stdout.buffer.write(messages.encode(event))
    sys.stdout.flush()


def take(size):
    held.append(b"\1" * int(size))


def train(job):
    confirming = isinstance(job, messages.Train)
    if behaviour.get("hang") in (True, "confirm" if confirming else "probe"):
        time.sleep(600)
    if "signal" in behaviour:
        print(behaviour.get("last_words", ""), file=sys.stderr, flush=True)
        os.kill(os.getpid(), signal.Signals[behaviour["signal"]])
    if "error" in behaviour:
        return messages.Failed(*behaviour["error"])
    for _ in range(behaviour.get("mib", 0) // 8):
        take(8 * MIB)
        time.sleep(0.002)
    for step in range(1, min(job.steps if confirming else job.until_step, 100) + 1):
        if confirming:
            take(
                behaviour.get("leak_mib", 0) * MIB
                + (step < 30) * behaviour.get("creep_mib", 0) * MIB
            )
            time.sleep(0.004)
        emit(messages.Step(step, 1.0, 0.001))
    emit(messages.Trained(behaviour.get("gpu_bytes")))
    time.sleep(0.05)
    take(behaviour.get("evaluation_mib", 0) * MIB)
    return messages.Done(divergence=behaviour.get("divergence"))


print("a greeting from some sitecustomize", flush=True)
emit(messages.Ready(behaviour.get("gpus", 0)))
for line in sys.stdin.buffer:
    job = messages.decode(line)
    if isinstance(job, messages.Describe):
        emit(messages.Description(**json.loads(Path(os.environ["FAKE_DESCRIPTION"]).read_text())))
        emit(messages.Done())
    else:
        emit(messages.Done(ap=0.25, ap50=0.5) if isinstance(job, messages.Evaluate) else train(job))
