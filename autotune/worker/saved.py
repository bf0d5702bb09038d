"""Checks and resumes checkpoints on disk, for both TF1 and TF2."""

from __future__ import annotations

import os

import tensorflow as tf

from . import messages

_STEP_KEYS = ("step/.ATTRIBUTES/VARIABLE_VALUE", "global_step")


class Refusal(Exception):
    """Tells the user that a checkpoint or an exported model cannot be used."""


def step_of(prefix: str) -> int | None:
    """Return a checkpoint's step, or None if it stores none. Raises Refusal if it is damaged."""
    try:
        reader = tf.train.load_checkpoint(prefix)
        for name in reader.get_variable_to_shape_map():
            reader.get_tensor(name)
    except (tf.errors.OpError, ValueError, IndexError, RuntimeError) as error:
        detail = str(error).strip().partition("\n")[0][:120]
        raise Refusal(
            f"the checkpoint {prefix} is cut off or damaged ({detail}). Copy its files again, or "
            "delete them to use the checkpoint before it"
        ) from error
    return next((int(reader.get_tensor(key)) for key in _STEP_KEYS if reader.has_tensor(key)), None)


def resumed_step(job: messages.Train) -> int:
    """Return the step that the job resumes from, and point the `checkpoint` file at that step.

    That file is stale in a moved TF1 folder, or after a checkpoint is deleted. The training loop
    would then start from step 0 and overwrite the other checkpoints.
    """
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
        in_model_dir = [os.path.join(job.model_dir, os.path.basename(prefix)) for prefix in listed]
        kept = [path for path in in_model_dir if path != latest and os.path.exists(path + ".index")]
        tf.compat.v1.train.update_checkpoint_state(job.model_dir, latest, [*kept, latest])
    return step


def mismatch(prefix: str, error: Exception) -> Refusal:
    """Build the error for a checkpoint that belongs to another model."""
    detail = " ".join(str(error).split())[:160]
    return Refusal(
        f"the checkpoint {prefix} does not hold the weights of this config's model ({detail}). "
        "Use --pipeline to name the config that the checkpoint was trained with"
    )
