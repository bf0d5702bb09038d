import pytest

from autotune.check import model_rules, task_rules, training_rules
from autotune.check.contradictions import Context
from autotune.core.finding import errors
from autotune.core.generation import TF1
from autotune.data.label_map import read_label_map
from autotune.data.summary import Summary
from autotune.pipeline import family, sizes
from autotune.space.knobs.resolution import Resolution
from autotune.space.problem import Problem
from tests.support.expected import assert_each_knob_changes_alone


def zoo(shared, parse, generation="tf?"):
    paths = sorted(shared.glob(f"zoo/{generation}/*.config"))
    assert len(paths) > 30
    for path in paths:
        config = parse(path.read_bytes().decode())
        assert config.text.encode() == path.read_bytes()
        yield path, config


@pytest.mark.slow
def test_each_knob_of_each_config_is_edited_alone(shared, parse):
    for _, config in zoo(shared, parse):
        assert_each_knob_changes_alone(config)


def test_the_zoo_has_the_right_generations_and_no_false_error(shared, parse, library):
    for path, config in zoo(shared, parse):
        generation = model_rules.generation_of(config, library.extractors)
        assert (generation is TF1) == (path.parent.name == "tf1" and "keras" not in path.name), path
        found = [
            *model_rules.unknown_extractor(config, library.extractors),
            *model_rules.findings(config),
            *task_rules.findings(config, {}),
            *training_rules.findings(config, Context(generation, None)),
        ]
        # This one has a TF2 extractor and a TF1 setting, and neither generation trains it.
        assert len(errors(found)) == (path.name == "ssd_mobilenet_v2_pets_keras.config"), path


# Written independently of the code: the multiple that each kind of extractor needs, and its least size.
RULES = {
    "bifpn": (128, 129),
    "hourglass": (128, 128),
    "mnasfpn": (64, 64),
    "inception_v3": (32, 75),
    "": (32, 33),
}


def test_every_size_that_would_be_proposed_follows_its_familys_rule(shared, parse):
    huge = Summary(records=1, pixels=5000**2)
    for path, config in zoo(shared, parse):
        height, width = own = family.size_of(config)
        name = family.extractor_type(config)
        step, least = next(rule for word, rule in RULES.items() if word in name)
        proposed = set(Resolution(Problem(config, huge)).domain) - {own}
        assert bool(proposed) == (name != "embedded_ssd_mobilenet_v1"), path
        for size in proposed:
            assert all(side % step == 0 and side >= least for side in size), (path, size)
            assert abs(size[1] - size[0] * width / height) <= step / 2, (path, size)
            assert not any(sizes.fails_to_build(config, side) for side in size), (path, size)
            if "random_scale_crop_and_pad_to_square" in family.augmentation_names(config):
                assert f"output_size: {size[1]}\n" in family.with_size(config, *size).text


def test_label_maps(shared, library):
    highest = {
        path.stem: read_label_map(path, library.schema).highest_id
        for path in shared.glob("zoo/label_maps/*")
    }
    assert len(highest) == 5
    assert (highest["mscoco_label_map"], highest["pet_label_map"]) == (90, 37)
