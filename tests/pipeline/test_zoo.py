from autotune.check import model_rules, training_rules
from autotune.core.finding import errors
from autotune.data.label_map import read_label_map
from autotune.pipeline import sizes
from tests.support.expected import assert_each_knob_changes_alone


def zoo(shared, parse, generation="tf?"):
    paths = sorted(shared.glob(f"zoo/{generation}/*.config"))
    assert len(paths) > 30
    for path in paths:
        config = parse(path.read_bytes().decode())
        assert config.text.encode() == path.read_bytes()
        yield path, config


def test_each_knob_of_each_config_is_edited_alone(shared, parse):
    for _, config in zoo(shared, parse):
        assert_each_knob_changes_alone(config)


def test_the_zoo_is_told_apart_by_generation_and_draws_no_false_error(shared, parse, library):
    for path, config in zoo(shared, parse):
        tf1 = model_rules.is_tf1(config, library.extractors)
        assert tf1 == (path.parent.name == "tf1" and "keras" not in path.name), path
        found = [
            *model_rules.findings(config, library.extractors),
            *training_rules.findings(config, tf1),
        ]
        # This one has a TF2 extractor and a TF1 setting, and neither generation trains it.
        assert len(errors(found)) == (path.name == "ssd_mobilenet_v2_pets_keras.config"), path


def test_every_size_that_a_rule_offers_can_be_built(shared, parse):
    for _, config in zoo(shared, parse, "tf2"):
        rule = sizes.size_rule(config)
        assert not any(
            sizes.fails_to_build(config, rule.nearest(side)) for side in range(1, 2000, 17)
        )


def test_label_maps(shared, library):
    highest = {
        path.stem: read_label_map(path, library.schema).highest_id
        for path in shared.glob("zoo/label_maps/*")
    }
    assert len(highest) == 5
    assert (highest["mscoco_label_map"], highest["pet_label_map"]) == (90, 37)
