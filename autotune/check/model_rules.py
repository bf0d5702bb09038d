"""What is wrong with a config's model and its input size."""

from collections.abc import Iterator, Mapping, Sequence

from autotune.core.finding import Finding, Severity
from autotune.core.generation import TF1, TF2, Generation
from autotune.pipeline import family, sizes
from autotune.pipeline.conformance import did_you_mean
from autotune.pipeline.document import Document
from autotune.pipeline.knobs import BATCH_SIZE, TRAIN_READER

# By generation ("tf1", "tf2") and then by family, the feature extractors that the library has.
Extractors = Mapping[str, Mapping[str, Sequence[str]]]


def generation_of(
    config: Document, extractors: Extractors, otherwise: Generation = TF2
) -> Generation:
    """The feature extractor decides which generation a config is for, where it is of just one."""
    kind, name = family.family_of(config) or "", family.extractor_type(config)
    having = [g for g in (TF1, TF2) if name in extractors.get(g.name.lower(), {}).get(kind, ())]
    return having[0] if len(having) == 1 else otherwise


def findings(config: Document, extractors: Extractors) -> Iterator[Finding]:
    if family.family_of(config) is None:
        yield config.finding(
            Severity.ERROR,
            ("model",),
            "there is no model here. A pipeline config needs a block such as `model { ssd { ... } }`",
        )
        return
    classes = family.model_field(config, "num_classes")
    if classes and config.get(classes) < 1:
        yield config.finding(
            Severity.ERROR,
            classes,
            "num_classes is not set to at least 1. Set it to the label map's highest id",
        )
    yield from _extractor(config, extractors)
    yield from _size(config)
    yield from _targets(config)


def _targets(config: Document) -> Iterator[Finding]:
    """The reader loads neither masks nor keypoints unless it is told to."""
    reader, tasks = config.get(TRAIN_READER), family.tasks(config)
    if "masks" in tasks and not reader.load_instance_masks:
        yield config.finding(
            Severity.ERROR,
            TRAIN_READER,
            "the model predicts masks, and train_input_reader loads none. Add `load_instance_masks: true` and `mask_type: PNG_MASKS`",
        )
    if "keypoints" in tasks and not reader.num_keypoints:
        yield config.finding(
            Severity.ERROR,
            TRAIN_READER,
            "the model predicts keypoints, and train_input_reader loads none. Set num_keypoints there",
        )
    for index, name in enumerate(family.augmentation_names(config)):
        path = (*family.AUGMENTATIONS, index, name)
        order = getattr(config.get(path), "keypoint_flip_permutation", None) if name else None
        if reader.num_keypoints and order is not None and len(order) != reader.num_keypoints:
            yield config.finding(
                Severity.ERROR,
                path,
                f"{name} must be told which keypoint each becomes. List all {reader.num_keypoints} in keypoint_flip_permutation",
            )


def _extractor(config: Document, extractors: Extractors) -> Iterator[Finding]:
    path = family.model_field(config, "feature_extractor")
    name, kind = family.extractor_type(config), family.family_of(config) or ""
    tf1, tf2 = (extractors.get(generation, {}).get(kind, ()) for generation in ("tf1", "tf2"))
    if path and tf2 and name not in (*tf1, *tf2):
        advice = did_you_mean(name, (*tf2, *tf1)) or f" Choose one of {', '.join(tf2)}."
        yield config.finding(
            Severity.ERROR,
            (*path, "type"),
            f"this trainer has no feature extractor {name!r}.{advice}",
        )


def _size(config: Document) -> Iterator[Finding]:
    resizer, paths = family.resizer_path(config), family.size_paths(config)
    if resizer is None:
        if expected := family.model_field(config, "image_resizer"):
            yield config.finding(
                Severity.ERROR,
                expected,
                "the model has no image_resizer. Add `image_resizer { fixed_shape_resizer { height: 320 width: 320 } }`",
            )
        return
    keeps_ratio = resizer[-1] == "keep_aspect_ratio_resizer"
    one_size = family.gives_one_size(config)
    if family.knows_resizer(config) and not one_size and config.get(BATCH_SIZE) > 1:
        cure = "Set `pad_to_max_dimension: true`" if keeps_ratio else "Use a fixed_shape_resizer"
        yield config.finding(
            Severity.WARNING,
            resizer,
            f"{resizer[-1]} does not pad images to one size, so a batch of {config.get(BATCH_SIZE)} fails unless they all have the same shape. {cure}, or `batch_size: 1`",
        )
    if paths is None:
        return
    sides = [config.get(path) for path in paths]
    rule = sizes.size_rule(config)
    if min(sides) < 1:
        yield config.finding(
            Severity.ERROR,
            paths[sides.index(min(sides))],
            f"the input size is {min(sides)} pixels. Set one such as 320",
        )
    elif keeps_ratio and sides[0] > sides[1]:
        yield config.finding(
            Severity.ERROR, paths[0], "min_dimension is above max_dimension. Swap them"
        )
    elif one_size:
        for path in paths[1:] if keeps_ratio else paths:  # padding goes up to max_dimension
            side = config.get(path)
            cure = f"Use {rule}, such as {rule.nearest(side)}"
            if sizes.fails_to_build(config, side):
                yield config.finding(
                    Severity.ERROR,
                    path,
                    f"{family.extractor_type(config)} cannot be built at a {path[-1]} of {side}. {cure}",
                )
            elif "bifpn" in family.extractor_type(config) and side % rule.step:
                yield config.finding(
                    Severity.WARNING,
                    path,
                    f"BiFPN is reported to fail at a {path[-1]} such as {side}. {cure}",
                )
