"""Builds the message classes for configs and label maps from serialized protobuf descriptors."""

from google.protobuf import descriptor_pb2, message_factory


class Schema:
    """Holds the `pipeline` and `label_map` classes of the installed Object Detection API."""

    def __init__(self, serialized_descriptors: bytes) -> None:
        files = descriptor_pb2.FileDescriptorSet.FromString(serialized_descriptors).file
        classes = message_factory.GetMessages(files)
        self.pipeline = classes["object_detection.protos.TrainEvalPipelineConfig"]
        self.label_map = classes["object_detection.protos.StringIntLabelMap"]
