"""Recognises the usual ways in which an Object Detection API environment is broken."""

import re
from collections.abc import Sequence

_FIXES = {
    r"Python 3.7 or later|SyntaxError": "Leave out --python to use the built-in trainer, which also runs TF1 configs",
    r"No module named '?(object_detection|tensorflow)\b": "It needs an environment that has TensorFlow and the Object Detection API",
    r"No module named '?(nets|deployment)\b": "Add the research/slim folder of tensorflow/models to PYTHONPATH",
    r"No module named '?official": "Install the tf-models-official that has the same version as its TensorFlow",
    r"cannot import name '?\w+_pb2": "Its protos are not compiled: run `protoc object_detection/protos/*.proto --python_out=.` in the research folder of tensorflow/models",
    r"Descriptors cannot (not )?be created directly|cannot import name '?(builder|runtime_version)": "Its protobuf version does not match its compiled protos. Most such environments need `protobuf==3.20.3`",
    r"No module named '?numpy'": "Install NumPy there",
    r"status -4\b": "Its TensorFlow needs instructions that this CPU lacks, such as AVX",
}
# The error itself often does not mention NumPy, but the last frames of its traceback do.
_NUMPY = re.compile(r"(?i)numpy|\b_?np[._]|_ARRAY_API")
_TRACEBACK_LINES = 16
_NUMPY_FIX = "Its NumPy version is probably not one that its TensorFlow supports. Install `numpy<2` for TensorFlow 2.17 or earlier, and `numpy<2.6` for 2.22"
_GENERAL_FIX = "Check that the Object Detection API's own training script starts there"


def describe_broken_trainer(python: str, problem: str, log: Sequence[str] = ()) -> str:
    """Return the error message for a trainer that failed to import, with the likeliest fix."""
    fixes = [fix for pattern, fix in _FIXES.items() if re.search(pattern, problem)]
    if any(map(_NUMPY.search, [problem, *log[-_TRACEBACK_LINES:]])):
        fixes.append(_NUMPY_FIX)
    fix = fixes[0] if fixes else _GENERAL_FIX
    return f"the trainer {python} does not work: {problem.rstrip('.')}. {fix}. You can also choose another trainer with --python"
