"""Defines the knob for the input reader's buffer sizes."""

import dataclasses

from autotune.core.candidate import Buffers
from autotune.core.generation import Generation
from autotune.pipeline.document import Document, FieldPath
from autotune.pipeline.knobs import QUEUES, TRAIN_READER
from autotune.space.knob import Knob


def _path(name: str) -> FieldPath:
    return ("train_config", name) if name in QUEUES else (*TRAIN_READER, name)


class ReaderBuffers(Knob):
    """Shrinks the buffers when memory is short. They do not change what the model learns."""

    # A running worker could resize the buffers, but only a new worker shows their memory use.
    name, order = "buffers", 99

    @staticmethod
    def read(config: Document, generation: Generation) -> Buffers:
        fields = dataclasses.fields(generation.buffers)
        return generation.buffers(*(config.get(_path(field.name)) for field in fields))

    @staticmethod
    def write(config: Document, value: Buffers) -> Document:
        for name, number in vars(value).items():
            config = config.set(_path(name), number)
        return config

    def allows(self, value: Buffers) -> bool:
        return type(value) is self.problem.generation.buffers
