"""The fake worker's answers to jobs about the trainer and a config's inputs."""

import json
import os
from pathlib import Path

from autotune.worker import messages


def describe(job, emit, behaviour):
    emit(messages.Description(**json.loads(Path(os.environ["FAKE_DESCRIPTION"]).read_text())))
    return messages.Done()


HANDLERS = {messages.Describe: describe}
