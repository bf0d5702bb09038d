"""The fake worker's supervised training, evaluation and export, which write real files.

A checkpoint's data file holds its step. `aps` in the behaviour gives the AP50 at each step.
"""

import os
import re
import time
from pathlib import Path

from autotune.worker import messages


def _step_of(prefix):
    return int(Path(f"{prefix}.data-00000-of-00001").read_text())


def _save(job, step):
    from inputs import table_bytes

    from autotune.data.checkpoint import Entry, Header

    prefix = f"{job.model_dir}/ckpt-{step}"
    entry = Entry(shape={"dim": [{"size": 2}]}, size=8).SerializeToString()
    items = [(b"", Header(num_shards=1).SerializeToString()), (b"model/kernel", entry)]
    Path(f"{prefix}.data-00000-of-00001").write_text(f"{step:8}")
    Path(f"{prefix}.index").write_bytes(table_bytes(items, None))
    for old in Path(job.model_dir).glob("ckpt-*"):  # as the library's rotation, but sooner
        if int(old.stem.removeprefix("ckpt-")) < step - 20:
            old.unlink()
    return prefix


def _share(behaviour, step):
    return behaviour.get("aps", {}).get(str(step), 0.5)


def _score(job, step, emit, behaviour, take):
    import numpy as np

    emit(messages.Scoring(step))
    take(behaviour.get("scoring_mib", 0) << 20)
    time.sleep(0.1 * ("scoring_mib" in behaviour))
    if "scoring_failure" in behaviour:
        emit(messages.Scored(step, behaviour["scoring_failure"]))
        return
    path = Path(job.exchange_dir, messages.DETECTIONS_FILE)
    rows = np.array([[n % 10, 0, 0, n / 100, 0, (n + 1) / 100, 1] for n in range(100)])
    found = rows[: int(100 * _share(behaviour, step))] + np.array([0, 0, 0.9, 0, 0, 0, 0])
    np.savez(path, truth=rows, found=found, images=10)
    emit(messages.Scored(step))
    while path.exists():
        time.sleep(0.005)


def train(job, emit, behaviour, take):
    step = _step_of(job.resume_from) if job.resume_from else 0
    if step:
        emit(messages.Resumed(step))
    if step >= job.steps:
        return messages.Done()
    take(behaviour.get("mib", 0) << 20)
    time.sleep(behaviour.get("start_seconds", 0.05))
    stopped = False
    while step < job.steps and not stopped:
        step += 1
        time.sleep(behaviour.get("step_seconds", 0))
        emit(messages.Step(step, 1 / step, 0.001))
        if "divergence" in behaviour:
            return messages.Done(divergence=behaviour["divergence"])
        stop_file = os.path.join(job.exchange_dir, messages.STOP_FILE)
        stopped = os.path.exists(stop_file) or step == job.steps
        scoring = not stopped and job.score_every and step % job.score_every == 0
        if stopped or scoring:
            emit(messages.Saved(step, _save(job, step)))
        if scoring:
            _score(job, step, emit, behaviour, take)
            stopped = os.path.exists(stop_file) or "scoring_failure" in behaviour
    emit(messages.Trained(None))
    return messages.Done()


def evaluate(job, behaviour):
    if "evaluation_error" in behaviour:
        return messages.Failed(*behaviour["evaluation_error"])
    share = _share(behaviour, _step_of(job.checkpoint)) if job.checkpoint else 0.5
    return messages.Done(ap=share if "aps" in behaviour else share / 2, ap50=share)


class Model:
    """It finds every held-out object, and in a photo the bright part. As int8 it misses half."""

    def __init__(self):
        self.misses = False

    def answer(self, job, emit):
        if isinstance(job, messages.Load):
            is_checkpoint = job.form == messages.CHECKPOINT
            self.misses = job.form == messages.TFLITE and Path(job.path).read_text() == "int8"
            emit(messages.Loaded(_step_of(job.path) if is_checkpoint else None))
        elif isinstance(job, messages.DetectHeldOut):
            self._detect_held_out(job, emit)
        elif isinstance(job, messages.DetectPhoto):
            self._detect_photo(job, emit)
        else:
            self._export(job, emit)
        return messages.Done()

    def _detect_held_out(self, job, emit):
        import numpy as np

        from autotune.data import example as ex
        from autotune.data import tfrecord

        path = re.findall(r'input_path: "(.*?)"', Path(job.config_path).read_text())[-1]
        rows = []
        for image, data in enumerate(tfrecord.records(Path(path))):
            record = ex.Example.FromString(data)
            sides = [ex.values(record, side, ex.FLOATS) for side in ex.BOX_SIDES]
            classes = ex.values(record, ex.CLASS_ID, ex.INTEGERS)
            rows += [[image, n - 1, 0, *box] for n, *box in zip(classes, *sides, strict=True)]
            emit(messages.Detected(image + 1, 0.25))
        found = np.array(rows)[:: 1 + self.misses] + np.array([0, 0, 0.75, 0, 0, 0, 0])
        sizes = [[128, 128]] * (image + 1)
        np.savez(job.detections_path, truth=rows, found=found, images=image + 1, sizes=sizes)

    def _detect_photo(self, job, emit):
        import numpy as np

        bright = np.load(job.pixels_path)[..., 0] > 128
        places = np.argwhere(bright) if bright.any() else np.zeros((1, 2))
        box = [*places.min(axis=0) / bright.shape, *(places.max(axis=0) + 1) / bright.shape]
        emit(messages.Found([1, 0], [0.8, 0.5], [box, [0, 0, 1, 1]]))

    def _export(self, job, emit):
        is_tflite = job.form == messages.TFLITE
        file = Path(job.folder, "model.tflite" if is_tflite else "saved_model/saved_model.pb")
        file.parent.mkdir(exist_ok=True)
        file.write_text(job.quantize or "float")
        pixels = {"name": "in", "dtype": "float32", "shape": [1, 128, 128, 3]}
        pixels |= {"resize": "bilinear", "mean": [127.5] * 3, "std": [127.5] * 3}
        outputs = [{"name": "detection_scores", "dtype": "float32", "shape": [1, 20]}]
        emit(messages.Exported({"input": pixels, "outputs": outputs}))
