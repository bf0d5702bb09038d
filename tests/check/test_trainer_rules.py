import pytest

from autotune.check import trainer_rules
from autotune.core.generation import TF1, TF2
from autotune.core.progress import Progress
from autotune.prepare.check import check
from autotune.prepare.preflight import Source
from tests.support.inputs import DEMO_TEXT


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("eval_config {", "graph_rewriter { quantization {} } eval_config {", "quantized"),
        ("random_horizontal_flip", "autoaugment_image", "autoaugment_image"),
        ("box_coder {", "matcher { bipartite_matcher {} } box_coder {", "bipartite_matcher"),
        ("ssd_mobilenet_v1_keras", "ssd_pnasnet", "ssd_pnasnet"),
    ],
)
def test_what_needs_tf_contrib_is_named_with_a_fix(parse, old, new, named):
    config = parse(DEMO_TEXT.replace(old, new, 1))
    (finding,) = trainer_rules.findings(config, TF1, "2.22.0")
    assert named in finding.message and "--python" in finding.message and finding.line
    assert not list(trainer_rules.findings(config, TF1, "1.15.5"))


def test_a_tf2_config_is_refused_on_tensorflow_1(parse):
    (finding,) = trainer_rules.findings(parse(DEMO_TEXT), TF2, "1.15.5")
    assert "TF2 feature extractor" in finding.message


@pytest.mark.parametrize(("extractor", "severity"), [("_v1_keras", "error"), ("_v1", "warning")])
def test_check_fails_only_a_config_that_no_tensorflow_can_run(project, extractor, severity):
    project.edit("random_horizontal_flip", "autoaugment_image")
    project.edit("_v1_keras", extractor)
    findings = check(Source(project.config), Progress()).findings
    assert [found.severity for found in findings if "tf.contrib" in found.message] == [severity]
