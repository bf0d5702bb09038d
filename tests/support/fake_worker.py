"""A fake worker: a real process that speaks the protocol, and really takes memory, hangs or dies.

FAKE_WORKER holds its behaviour as JSON.
"""

import json
import math
import os
import queue
import re
import signal
import sys
import threading
import time
from pathlib import Path

import fake_footprint
import fake_gpu
import fake_inputs
import fake_models

from autotune.data.checkpoint import latest_in
from autotune.worker import messages, serve

MIB = 1 << 20
behaviour = json.loads(os.environ.get("FAKE_WORKER", "{}"))
held = []


def emit(event):
    sys.stdout.buffer.write(messages.encode(event))
    sys.stdout.flush()


def take(size):
    held.append(b"\1" * int(size))


def detect(job):
    """Find more of 100 boxes the longer the training is, and the better its step size."""
    import numpy as np

    damping = 1 if job.epsilon is None else math.sqrt(0.005**2 + job.epsilon)
    peak = re.search(r"learning_rate_base: (\S+)", Path(job.config_path).read_text())
    step = (float(peak[1]) if peak else max(job.learning_rates)) / damping
    share = math.exp(-(math.log(step / 0.07) ** 2) / 4) * (1 - 2 / (2 + job.until_step))
    rows = np.array([[n % 10, 0, 0, n / 100, 0, (n + 1) / 100, 1] for n in range(100)])
    found = rows[: int(100 * share)] + np.array([0, 0, 0.9, 0, 0, 0, 0])
    with open(job.detections_path, "wb") as file:
        np.savez(file, truth=rows, found=found, images=10, sizes=[[128, 128]] * 10)


def train(job):
    confirming = isinstance(job, messages.Train)
    while not Path(behaviour.get("wait_for", "/")).exists():
        time.sleep(0.02)
    scoring = not confirming and job.detections_path
    if behaviour.get("hang") in (
        True,
        "confirm" if confirming else "scored" if scoring else "probe",
    ):
        print(behaviour.get("last_words", "hanging"), file=sys.stderr, flush=True)
        time.sleep(600)
    if "signal" in behaviour:
        print(behaviour.get("last_words", ""), file=sys.stderr, flush=True)
        os.kill(os.getpid(), signal.Signals[behaviour["signal"]])
    if "error" in behaviour:
        return messages.Failed(*behaviour["error"])
    for _ in range(behaviour.get("mib", 0) // 8):
        take(8 * MIB)
        time.sleep(0.002)
    try:
        gpu_bytes = fake_gpu.peak_bytes(*behaviour["card"]) if "card" in behaviour else None
    except MemoryError as error:
        return messages.Failed("ResourceExhaustedError", str(error))
    if "tensor_mib" in behaviour and (failed := fake_footprint.fill(job, behaviour["tensor_mib"])):
        return failed
    resumed = latest_in(Path(job.model_dir)) if confirming else job.resume_from
    first = fake_models.step_of(resumed) if resumed else 0
    assert confirming or first == job.first_step
    last = job.steps if confirming else job.until_step
    last = behaviour.get("last_step", last if scoring else min(last, first + 100))
    for step in range(first + 1, last + 1):
        if confirming:
            take(
                behaviour.get("leak_mib", 0) * MIB
                + (step < first + 30) * behaviour.get("creep_mib", 0) * MIB
            )
            time.sleep(0.004)
        time.sleep(behaviour.get("step_seconds", 0))
        emit(messages.Step(step, 1.0, behaviour.get("step_seconds", 0.001)))
    emit(messages.Trained(gpu_bytes))
    folder, saved = job.model_dir if confirming else job.save_to, None
    if folder:
        Path(folder).mkdir(exist_ok=True)
        saved = fake_models.save(folder, last)
        Path(folder, "checkpoint").write_text(f'model_checkpoint_path: "{Path(saved).name}"\n')
    if scoring and folder and last != job.final_step:  # the averaged weights
        (best := Path(folder, "best")).mkdir()
        for file in Path(folder).glob(f"{Path(saved).name}.*"):
            (best / f"step-{last}{file.suffix}").write_bytes(file.read_bytes())
        (best / "checkpoint").write_text(f'model_checkpoint_path: "step-{last}"\n')
    if scoring:
        time.sleep(behaviour.get("scoring_seconds", 0))
        detect(job)
    time.sleep(0.05)
    take(behaviour.get("evaluation_mib", 0) * MIB)
    return messages.Done(divergence=behaviour.get("divergence"), checkpoint=saved)


print("a greeting from some sitecustomize", flush=True)
if name := behaviour.get("logs_variable"):
    print(f"{name}={os.environ.get(name)}", file=sys.stderr, flush=True)
print(behaviour.get("startup_log", ""), file=sys.stderr, flush=True)
time.sleep(behaviour.get("import_seconds", 0))
emit(messages.Ready(behaviour.get("gpus", 0)))
inbox, model = queue.Queue(), fake_models.Model()
threading.Thread(target=serve._read_jobs, args=(sys.stdin.buffer, inbox), daemon=True).start()
while True:
    job = inbox.get()
    if type(job) in fake_inputs.HANDLERS:
        emit(fake_inputs.HANDLERS[type(job)](job, emit, behaviour))
    elif isinstance(job, messages.CheckGpus):
        if "gpu_aborts" in behaviour:
            os._exit(134)
        error = behaviour.get("gpu_error")
        emit(messages.Failed(*error) if error else messages.Done())
    elif isinstance(job, messages.Weigh):
        emit(fake_footprint.weigh(job, emit, take))
    elif isinstance(job, messages.Evaluate):
        emit(fake_models.evaluate(job, behaviour))
    elif isinstance(job, messages.Train) and job.exchange_dir:
        emit(fake_models.train(job, emit, behaviour, take))
    elif isinstance(job, messages.Train | messages.Probe):
        emit(train(job))
    else:
        emit(model.answer(job, emit))
