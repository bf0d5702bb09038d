"""Tests the knobs and fields that a study file or `--knob` names, and lists of values."""

import shlex

import pytest

from autotune.core.candidate import Optimizer
from autotune.core.errors import InputError
from autotune.options import settings
from autotune.options.request import request_of
from autotune.space import knobs
from autotune.space.emit import Emitter
from autotune.space.lengths import of_steps
from autotune.space.problem import Problem
from autotune.space.space import Space
from tests.costs.test_memory import data_of
from tests.support.inputs import DEMO_TEXT

DECAY = "model.ssd.feature_extractor.conv_hyperparams.regularizer.l2_regularizer.weight"
ACTIVATION = "model.ssd.feature_extractor.conv_hyperparams.activation"
FLIP = "train_config.data_augmentation_options.random_horizontal_flip.probability"


@pytest.fixture
def space(parse, tmp_path):
    def make(table="", *flags, text=DEMO_TEXT):
        study = tmp_path / "study.toml"
        study.write_text(f"[space]\n{table}\n")
        given = settings.checked({"knob": flags or None})
        bounds = request_of(given, study, None, False).settings.bounds
        return Space(Problem(parse(text), data_of(((200, 200), 9000)), bounds=bounds))

    return make


@pytest.mark.parametrize(
    ("in_file", "in_flag", "domain"),
    [
        ("[0, 1e-4, 1e-3]", "0,1e-4,1e-3", {0, 1e-4, 1e-3}),
        ('"1e-4,1e-2"', "1e-4, 1e-2", {1e-4, 1e-2}),
        ("[1e-4, 1e-2]", "1e-4:1e-2", {1e-4, 1e-3, 1e-2}),
        ('"1e-4:1e-2"', "[1e-4, 1e-2]", {1e-4, 1e-3, 1e-2}),
        ("0.001", "0.001", {1e-3}),
    ],
)
def test_a_field_is_listed_bounded_or_pinned(space, in_file, in_flag, domain):
    for made in (
        space(f"{DECAY} = {in_file}"),
        space(f'"{DECAY}" = {in_file}'),
        space(f"{DECAY} = 5", f"{DECAY}={in_flag}"),
    ):
        knob = made.knobs[DECAY]
        assert set(knob.domain) == domain and made.start[DECAY] in domain
        assert knob.asked and (knob in made.searched) == (len(domain) > 1)


def test_fields_are_written_and_only_model_fields_need_a_new_worker(space):
    made = space(f'{ACTIVATION} = ["relu", "SWISH"]', f"{FLIP}=0.2,0.5")
    candidate = made.user.but(**{ACTIVATION: "SWISH", FLIP: 0.2})
    text = knobs.with_candidate(made.problem.config, candidate).text
    assert "activation: SWISH" in text and "probability: 0.2" in text
    assert made.knobs[ACTIVATION].domain == ("RELU", "SWISH")
    assert not made.knobs[FLIP].rebuilds_model
    assert made.model_key(candidate) != made.model_key(made.user)
    assert all("random_horizontal_flip" in names for names in made.knobs["augmentations"].domain)


def test_the_main_knobs_take_lists(space):
    made = space(
        'batch_size = [3, 6, 12]\nresolution = "96,160"\noptimizer = ["adam", "rmsprop"]',
        "learning_rate=0.001,0.01",
        "augmentations=none,random_adjust_hue+ssd_random_crop",
    )
    assert made.knobs["batch_size"].domain == (3, 6, 12)
    assert made.knobs["resolution"].domain == ((96, 96), (160, 160))
    assert made.knobs["augmentations"].domain == ((), ("random_adjust_hue", "ssd_random_crop"))
    bounds = made.problem.bounds
    assert made.knobs["optimizer"].domain == (Optimizer.RMSPROP, Optimizer.ADAM)
    assert [bounds.range("learning_rate").clamp(rate) for rate in (0.002, 0.005)] == [0.001, 0.01]
    assert made.knobs["batch_size"].asked and not made.knobs["epsilon"].asked


def test_a_pair_is_still_a_range_and_the_schedule_can_be_kept(space):
    assert space("batch_size = [4, 16]").knobs["batch_size"].domain == (4, 8, 16)
    assert not space().problem.bounds.keep_schedule
    assert space("keep_schedule = true").problem.bounds.keep_schedule


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("model.ssd.loss.localisation_weight = 2", "Did you mean `localization_weight`"),
        ("l2_regularizer.weight = 0.1", "Did you mean `model.ssd."),
        ("model.faster_rcnn.first_stage_max_proposals = 9", "has `ssd` in place of"),
        ("model.ssd.loss = 2", "this is a block or text"),
        ("model.ssd.num_classes = 2", "follows the label map"),
        ("train_config.batch_size = 2", "belongs to the knob `batch_size`"),
        ("model.ssd.freeze_batchnorm = false", "belongs to the knob `freeze_batchnorm`"),
        ("train_input_reader.num_prefetch_batches = 2", "belongs to the knob `buffers`"),
        ("model.ssd.anchor_generator.ssd_anchor_generator.max_scale = 0.5", "`anchor_scale`"),
        ("eval_config.num_examples = 9", "how AP is measured"),
        (f'{ACTIVATION} = "tanh"', "tanh is not one of"),
        (f"{ACTIVATION} = [1, 2]", "has no range"),
        ("model.ssd.feature_extractor.min_depth = 1.5", "1.5 is not a whole number"),
        ("model.ssd.feature_extractor.min_depth = 99999999999", "does not fit this field"),
        (f'{DECAY} = "0,001"', "Write decimals with a point"),
        (f"{DECAY} = []", "is not a value"),
        ('resolution = "1:8"', "holds no multiple of"),
        ("anchor_scales = 2", "Did you mean `anchor_scale`"),
    ],
)
def test_an_error_names_its_line_and_its_fix(space, line, words):
    with pytest.raises(InputError) as raised:
        space(f"batch_size = 8\n{line}")
    (finding,) = raised.value.findings
    assert words in finding.message and finding.line == 3 and finding.file.endswith("study.toml")


def test_a_knobs_field_is_refused_even_at_the_configs_own_value(space):
    """Otherwise the field would overwrite the batch size of every candidate."""
    with pytest.raises(InputError, match="belongs to the knob `batch_size`"):
        space(f"train_config.batch_size = {space().user.batch_size}")


def test_the_second_of_two_augmentations_with_one_name_is_refused(space):
    again = "data_augmentation_options { random_horizontal_flip {} }\n  optimizer {"
    with pytest.raises(InputError, match="twice"):
        space(
            "",
            FLIP.replace("options.", "options.1.") + "=0.1",
            text=DEMO_TEXT.replace("  optimizer {", again),
        )


def test_the_backbones_width_is_free_only_without_a_checkpoint(space):
    width = "model.ssd.feature_extractor.depth_multiplier"
    assert space("", f"{width}=0.5,1").knobs[width].domain == (0.5, 1)
    text = DEMO_TEXT.replace("  optimizer {", '  fine_tune_checkpoint: "ckpt-0"\n  optimizer {')
    with pytest.raises(InputError, match="checkpoint would not load"):
        space("", f"{width}=0.5,1", text=text)


def test_the_command_that_repeats_a_run_asks_for_the_same():
    given = settings.checked({"knob": {DECAY: [0, 0.1, 0.2], "freeze_batchnorm": [True, False]}})
    flags = shlex.split(settings.command(given, None))[3::2]
    again = settings.checked({"knob": flags})
    assert given.bounds == again.bounds and len(given.bounds.knobs) == 2


def test_a_label_from_the_study_file_stands_for_its_set(space):
    made = space('[augmentation_sets]\nhue = ["random_adjust_hue"]', "augmentations=hue")
    assert made.knobs["augmentations"].domain == (("random_adjust_hue",),)


def test_tuning_a_field_of_one_optimizer_keeps_that_optimizer(space):
    field = "train_config.optimizer.rms_prop_optimizer.momentum_optimizer_value"
    assert space("", f"{field}=0.8,0.9").knobs["optimizer"].domain == (Optimizer.RMSPROP,)


def test_no_rule_overwrites_a_field_that_the_user_named(space):
    decay = "model.ssd.feature_extractor.conv_hyperparams.batch_norm.decay"
    made = space("", f"{decay}=0.997,0.999")
    candidate, length = made.start.but(**{decay: 0.999}), of_steps(made.problem, 1000)
    assert "decay: 0.999" in Emitter(made).config(made.problem.config, candidate, length).text


def test_every_allowed_augmentation_is_tried(space):
    made = space(
        'allow_augmentations = ["random_horizontal_flip", "random_distort_color", "autoaugment_image"]'
    )
    assert not any("autoaugment_image" in names for names in made.knobs["augmentations"].domain)
    assert ("random_horizontal_flip", "random_distort_color") in made.knobs["augmentations"].domain
