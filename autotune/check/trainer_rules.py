"""What a sound config may hold that this trainer cannot run."""

from collections.abc import Iterator

from autotune.core.finding import Finding, Severity
from autotune.core.generation import TF1, TF2, Generation, of_tensorflow
from autotune.pipeline import family
from autotune.pipeline.document import Document, FieldPath

_NEEDS_TF1 = "Name an environment that has TensorFlow 1.15 with --python"


def findings(
    config: Document, generation: Generation, tensorflow_version: str
) -> Iterator[Finding]:
    installed = of_tensorflow(tensorflow_version)
    if installed is TF1 and generation is TF2:
        yield config.finding(
            Severity.ERROR,
            ("model",),
            f"{family.extractor_type(config)} is a TF2 feature extractor, and this trainer has TensorFlow {tensorflow_version}. Name a TF2 environment with --python, or leave this one to use the built-in trainer",
        )
    if installed is TF2:
        for path, what in _uses_of_contrib(config, generation):
            cure = f"{_NEEDS_TF1}, or do without it" if generation is TF1 else "Do without it"
            yield config.finding(
                Severity.ERROR,
                path,
                f"{what} needs tf.contrib, which TensorFlow {tensorflow_version} lacks. {cure}",
            )
    if (
        generation is TF1
        and (context := family.model_field(config, "context_config"))
        and config.has(context)
    ):
        yield config.finding(
            Severity.ERROR,
            context,
            "legacy/train.py, with which autotune trains TF1 configs, cannot feed Context R-CNN. Train it with the library's model_main.py",
        )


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
