"""Says how far a run got before its first step, and what usually stops a run at that point."""

from enum import IntEnum


class Phase(IntEnum):
    """Lists the phases before the first step, in the order in which a run reaches them."""

    IMPORTING = 0
    READING = 1  # The input pipeline is being built, and no batch is known to have arrived.
    BUILDING = 2  # The model has been called, and the training step is being traced or run.
    SESSION = 3  # TF1 only: the graph is complete, and its session waits for the first step.


# Each pattern matches lines that a run prints on reaching that phase. The lines are matched with
# every digit made 0, so write \d and never a literal digit.
MARKS = {
    Phase.READING: r"Reading unweighted datasets|Number of filenames to read|Use `tf\.cast` instead",
    Phase.BUILDING: r"feature_map_spatial_dims|depth of additional conv|Use fn_output_signature|Shuffle buffer filled|EfficientDet BiFPN",
    Phase.SESSION: r"Saving checkpoints for \d+ into|Starting Queues|Done running local_init_op",
}

_SILENT = "TF2 prints nothing until step 100, which can take hours on a slow CPU."
_MEMORY = "If the process is gone, it was most likely killed for lack of host memory."
STALLED = {
    Phase.READING: f"No step was logged: the run was waiting for its first batch. Empty record files make it wait for ever. {_MEMORY} {_SILENT}",
    Phase.BUILDING: f"No step was logged: the run was building the model or running its first steps. {_SILENT} {_MEMORY} If it waits with an idle CPU, the record files may be empty.",
    Phase.SESSION: f"No step was logged: the session started, and its first step never ended. Empty record files make it wait for ever, and on a slow CPU the first step can take many minutes. {_MEMORY}",
}
NOTHING_TO_TRAIN = "The script exited without an error and without training a step. It does that when the model folder already holds a checkpoint at or past num_steps. Give --model_dir an empty folder, or raise num_steps or --num_train_steps to train further."
