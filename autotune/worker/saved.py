"""What both generations ask of a checkpoint on disk."""

from __future__ import annotations

import os

import tensorflow as tf

from . import messages

_STEP_KEYS = ("step/.ATTRIBUTES/VARIABLE_VALUE", "global_step")


class Refusal(Exception):
    """A checkpoint or an export cannot be used. The message is for the user."""


def step_of(prefix: str) -> int | None:
    """Every tensor is read, so that its checksum is tested. An exported checkpoint has no step."""
    try:
        reader = tf.train.load_checkpoint(prefix)
        for name in reader.get_variable_to_shape_map():
            reader.get_tensor(name)
    except (tf.errors.OpError, ValueError, IndexError, RuntimeError) as error:
        said = str(error).strip().partition("\n")[0][:120]
        raise Refusal(
            f"the checkpoint {prefix} is cut off or damaged ({said}). Copy its files again, or "
            "delete them to use the checkpoint before it"
        ) from error
    return next((int(reader.get_tensor(key)) for key in _STEP_KEYS if reader.has_tensor(key)), None)


def resumed_step(job: messages.Train) -> int:
    """The library resumes from what the file `checkpoint` names, which is stale in a moved TF1
    folder, or once a checkpoint is deleted. It would then start again, over the others."""
    latest = job.resume_from or tf.train.latest_checkpoint(job.model_dir)
    if not latest:
        return 0
    step = step_of(latest)
    if step is None:
        raise Refusal(
            f"the checkpoint {latest} was not written by a training, and cannot be resumed. "
            "To fine-tune it, pass it as --checkpoint with another --model-dir"
        )
    state = tf.train.get_checkpoint_state(job.model_dir)
    if state is None or state.model_checkpoint_path != latest:
        listed = state.all_model_checkpoint_paths if state else []
        here = [os.path.join(job.model_dir, os.path.basename(prefix)) for prefix in listed]
        others = [at for at in here if at != latest and os.path.exists(at + ".index")]
        tf.compat.v1.train.update_checkpoint_state(job.model_dir, latest, [*others, latest])
    return step


def mismatch(prefix: str, error: Exception) -> Refusal:
    said = " ".join(str(error).split())[:160]
    return Refusal(
        f"the checkpoint {prefix} does not hold the weights of this config's model ({said}). "
        "Name the config that trained it with --pipeline"
    )
