"""Checks edits against protobuf's own parser, independently of the config editor."""

from dataclasses import replace

import pytest
from google.protobuf import text_format

from autotune.core.candidate import Candidate, Size
from autotune.core.generation import TF2
from autotune.pipeline.tokens import comments
from autotune.space import knobs


def candidate_of(config, generation=TF2):
    return Candidate(**{kind.name: kind.read(config, generation) for kind in knobs.kinds()})


def merged(config):
    """Parse a config as the Object Detection API does."""
    return text_format.Merge(config.text, type(config.message)())


def leaves(message, path=()):
    """Return every value in effect, defaults included, by its path."""
    found = {path: "set"}
    for field in message.DESCRIPTOR.fields:
        value, here = getattr(message, field.name), (*path, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            found[here] = str(sorted(value.items()))
        elif field.message_type and field.is_repeated:
            for index, item in enumerate(value):
                found |= leaves(item, (*here, index))
        elif not field.message_type:
            found[here] = list(value) if field.is_repeated else value
        elif message.HasField(field.name):
            found |= leaves(value, here)
    return found


def assert_each_knob_changes_alone(config):
    user, before = candidate_of(config), leaves(merged(config))
    assert knobs.with_candidate(config, user).text == config.text

    def changed_by(**changes):
        wanted = user.but(**changes)
        edited = knobs.with_candidate(config, wanted)
        assert candidate_of(edited) == wanted
        assert comments(edited.text) == comments(config.text)
        after = leaves(merged(edited))
        return {
            path: after.get(path)
            for path in {*before, *after}
            if before.get(path) != after.get(path)
        }

    def names(changes):
        return {path[-1] for path in changes}

    assert changed_by(batch_size=user.batch_size + 3) == {
        ("train_config", "batch_size"): user.batch_size + 3
    }
    assert names(changed_by(buffers=replace(user.buffers, shuffle_buffer_size=7))) == {
        "shuffle_buffer_size"
    }
    if user.epsilon is not None:
        assert names(changed_by(epsilon=0.00025)) == {"epsilon"}
    if user.shape.height:
        sizes = names(changed_by(resolution=Size(*(side + 128 for side in user.resolution)))) - {
            "output_size"
        }
        assert sizes in ({"height", "width"}, {"min_dimension", "max_dimension"})
    rates = changed_by(learning_rate=0.1234)
    assert rates
    for path, value in rates.items():
        assert "learning_rate" in path[-1]
        assert value == pytest.approx(before[path] * 0.1234 / user.learning_rate, rel=1e-3)
    for augmentations in (user.augmentations[1:], (*user.augmentations, "random_black_patches")):
        assert all(
            path[1] == "data_augmentation_options"
            for path in changed_by(augmentations=augmentations)
        )
