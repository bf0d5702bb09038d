"""The reader's buffers. They give way to the memory limit, and change nothing that is learnt."""

import dataclasses

from autotune.core.candidate import Buffers
from autotune.core.generation import Generation
from autotune.pipeline.document import Document, FieldPath
from autotune.pipeline.knobs import QUEUES, TRAIN_READER
from autotune.space.knob import Knob, Rebuilds


def _path(name: str) -> FieldPath:
    return ("train_config", name) if name in QUEUES else (*TRAIN_READER, name)


class ReaderBuffers(Knob):
    # A warm worker could change them, but only a fresh one shows what they hold.
    name, order, rebuilds = "buffers", 99, Rebuilds.MODEL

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
