"""Finds parts of a valid config that the trainer's version of TensorFlow cannot run."""

from collections.abc import Iterator

from autotune.core.finding import Finding
from autotune.core.generation import TF1, TF2, Generation, of_tensorflow
from autotune.pipeline import family
from autotune.pipeline.document import Document, FieldPath

_USE_TF1 = "Name an environment that has TensorFlow 1.15 with --python, or remove this setting from the config"


def findings(config: Document, generation: Generation, version: str) -> Iterator[Finding]:
    """Check that TensorFlow `version` can run a config that was written for `generation`."""
    if of_tensorflow(version) is TF2:
        fix = _USE_TF1 if generation is TF1 else "Remove it from the config"
        for path, what in _uses_of_contrib(config, generation):
            message = f"{what} needs tf.contrib, which TensorFlow {version} lacks. {fix}"
            yield config.error(path, message)
    elif generation is TF2:
        message = f"{family.extractor_type(config)} is a TF2 feature extractor, and this trainer has TensorFlow {version}. Name a TF2 environment with --python, or omit --python and deactivate this environment to use the built-in trainer"
        yield config.error(("model",), message)
    context = family.model_field(config, "context_config")
    if generation is TF1 and context and config.has(context):
        message = "autotune trains TF1 configs with legacy/train.py, which cannot feed Context R-CNN. Train it with the Object Detection API's model_main.py"
        yield config.error(context, message)


def _uses_of_contrib(config: Document, generation: Generation) -> Iterator[tuple[FieldPath, str]]:
    for index, name in enumerate(family.augmentation_names(config)):
        if name == "autoaugment_image":
            yield (*family.AUGMENTATIONS, index), name
    if generation is TF1 and config.has(("graph_rewriter",)):
        yield ("graph_rewriter",), "quantized training (graph_rewriter)"
    matcher = family.model_field(config, "matcher")
    if matcher and config.has((*matcher, "bipartite_matcher")):
        yield (*matcher, "bipartite_matcher"), "bipartite_matcher"
    extractor, name = family.model_field(config, "feature_extractor"), family.extractor_type(config)
    if extractor and name in ("faster_rcnn_nas", "faster_rcnn_pnas", "ssd_pnasnet"):
        yield (*extractor, "type"), name
