"""Reads and edits the settings whose place in a config depends on the model family."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from autotune.pipeline.document import Document, FieldPath

AUGMENTATIONS: FieldPath = ("train_config", "data_augmentation_options")
JITTER, RESIZE = "random_scale_crop_and_pad_to_square", "resize_image"
JITTER_HEADROOM = 2  # A RESIZE just before JITTER resizes to this multiple of the input size.

_SIZE_FIELDS = {
    "fixed_shape_resizer": ("height", "width"),
    "keep_aspect_ratio_resizer": ("min_dimension", "max_dimension"),
}
_UNSIZED_RESIZERS = ("identity_resizer", "conditional_shape_resizer", "pad_to_multiple_resizer")
# Augmentations that bring the image to the input size, with their fields for height and width.
_SIZED_AUGMENTATIONS: dict[str, tuple[str | None, str]] = {
    JITTER: (None, "output_size"),
    RESIZE: ("new_height", "new_width"),
    "random_resize_method": ("target_height", "target_width"),
}


def family_of(config: Document) -> str | None:
    """Return `ssd`, `faster_rcnn`, `center_net` or a custom name, or None without a model."""
    family: str | None = config.message.model.WhichOneof("model")
    return family


def model_field(config: Document, name: str) -> FieldPath | None:
    """Return the path of a field of the model, or None if this family has no such field."""
    family = family_of(config)
    if family and name in config.get(("model", family)).DESCRIPTOR.fields_by_name:
        return ("model", family, name)
    return None


def resizer_path(config: Document) -> FieldPath | None:
    """Return the path of the resizer's block, such as fixed_shape_resizer."""
    path = model_field(config, "image_resizer")
    kind = path and config.get(path).WhichOneof("image_resizer_oneof")
    return (*path, kind) if path and kind else None


def knows_resizer(config: Document) -> bool:
    path = resizer_path(config)
    return bool(path and path[-1] in (*_SIZE_FIELDS, *_UNSIZED_RESIZERS))


def padding_path(config: Document) -> FieldPath | None:
    """Return the path of pad_to_max_dimension, if the resizer has that field."""
    path = resizer_path(config)
    keeps_ratio = path and path[-1] == "keep_aspect_ratio_resizer"
    return (*path, "pad_to_max_dimension") if path and keeps_ratio else None


def is_padded(config: Document) -> bool:
    path = padding_path(config)
    return bool(path and config.get(path))


def gives_one_size(config: Document) -> bool:
    """Tell whether the resizer gives all images the same size, which batching needs."""
    path = resizer_path(config)
    return is_padded(config) or bool(path and path[-1] == "fixed_shape_resizer")


def size_paths(config: Document) -> tuple[FieldPath, FieldPath] | None:
    """Return the fields for height and width, or for min_dimension and max_dimension."""
    path = resizer_path(config)
    if path is None or path[-1] not in _SIZE_FIELDS:
        return None
    height, width = _SIZE_FIELDS[str(path[-1])]
    return (*path, height), (*path, width)


def size_of(config: Document) -> tuple[int, int] | tuple[None, None]:
    paths = size_paths(config)
    return (config.get(paths[0]), config.get(paths[1])) if paths else (None, None)


def with_size(config: Document, height: int, width: int) -> Document:
    """Set the input size, and update the augmentation fields that `tied_to_size` lists."""
    paths = size_paths(config)
    assert paths is not None
    for path, side, multiple in tied_to_size(config):
        config = config.set(path, multiple * (height, width)[side])
    return config.set(paths[0], height).set(paths[1], width)


def tied_to_size(config: Document) -> Iterator[tuple[FieldPath, int, int]]:
    """Yield each augmentation field that is a multiple of the input's height or width.

    Each item is the field's path, the side (0 for height, 1 for width) and the multiple.
    """
    size, names = size_of(config), augmentation_names(config)
    for index, name in enumerate(names):
        for own_side, field in enumerate(_SIZED_AUGMENTATIONS.get(name, ())):
            if field is None:
                continue
            path, ties = (*AUGMENTATIONS, index, name, field), [(own_side, 1)]
            if names[index : index + 2] == (RESIZE, JITTER):
                ties.append((1, JITTER_HEADROOM))
            for side, multiple in ties:
                if config.get(path) == multiple * (size[side] or 0):
                    yield path, side, multiple


def augmentation_names(config: Document) -> tuple[str, ...]:
    """Return the name in each augmentation block, or "" for an empty block."""
    return tuple(step.WhichOneof("preprocessing_step") or "" for step in config.get(AUGMENTATIONS))


def is_crop(augmentation: str) -> bool:
    return "crop" in augmentation


def without_crops(augmentations: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in augmentations if not is_crop(name))


def in_written_order(config: Document, names: Sequence[str]) -> tuple[str, ...]:
    """Sort augmentation names: those in the config first, in the config's order, then the rest."""
    present = augmentation_names(config)
    added = (name for name in dict.fromkeys(names) if name not in present)
    return (*(name for name in present if name in names), *added)


def crops_keep_labels(config: Document) -> bool:
    """Tell whether cropping is safe. Crops do not update track ids or keypoint depths."""
    reader = config.message.train_input_reader
    unsupported = ("load_track_id", "load_keypoint_depth_features")
    return not any(getattr(reader, name, False) for name in unsupported)


def known_augmentations(config: Document) -> set[str]:
    field = config.message.train_config.DESCRIPTOR.fields_by_name[AUGMENTATIONS[-1]]
    return set(field.message_type.fields_by_name)


def structural_augmentations(config: Document) -> frozenset[str]:
    """Return the augmentations that are really preprocessing, which a search must not remove."""
    changes_meaning = {
        "normalize_image",
        "subtract_channel_mean",
        "rgb_to_gray",
        "adjust_gamma",
        "remap_labels",
        "drop_label_probabilistically",
        "convert_class_logits_to_softmax",
        "scale_boxes_to_pixel_coordinates",
        "resize_image",
    }
    return frozenset(changes_meaning.intersection(augmentation_names(config)))


def extractor(config: Document) -> Any:
    path = model_field(config, "feature_extractor")
    return config.get(path) if path else None


def extractor_type(config: Document) -> str:
    return str(getattr(extractor(config), "type", ""))


def tasks(config: Document) -> set[str]:
    """Return what the model predicts besides boxes: `masks`, `keypoints` or both."""
    model, found = config.message.model, set()
    if family_of(config) == "faster_rcnn":
        head = model.faster_rcnn.second_stage_box_predictor.mask_rcnn_box_predictor
        if head.predict_instance_masks and model.faster_rcnn.number_of_stages == 3:
            found.add("masks")
    elif family_of(config) == "center_net":
        if config.has(("model", "center_net", "mask_estimation_task")):
            found.add("masks")
        if model.center_net.keypoint_estimation_task:
            found.add("keypoints")
    return found


def starts_unnormalised(config: Document) -> bool:
    """Tell whether the model trains from scratch with frozen batch norm, so its loss starts huge."""
    from_scratch = not config.message.train_config.fine_tune_checkpoint
    frozen = family_of(config) in ("ssd", "faster_rcnn") and not trains_batch_norm(config)
    return from_scratch and frozen


def trains_batch_norm(config: Document) -> bool:
    """Tell whether batch norm is updated in training. False for an unknown family."""
    kind, frozen = family_of(config), model_field(config, "freeze_batchnorm")
    if frozen and config.get(frozen):
        return False
    if kind == "faster_rcnn":
        return bool(extractor(config).batch_norm_trainable)
    return kind in ("ssd", "center_net")
