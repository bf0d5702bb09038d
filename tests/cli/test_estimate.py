"""Run `autotune estimate` on the fake trainer, whose true memory use is known."""

import json

import pytest
from PIL import Image

import autotune as api
from autotune.core.units import GIB, MIB
from tests.support import fake_footprint, fake_gpu


@pytest.fixture
def estimate(autotune, project, fake_trainer):
    project.edit("height: 128 width: 128", "height: 1024 width: 1024")
    return lambda *options, draws=False: autotune(
        "estimate", project.config, "--python", fake_trainer, "--cpu", *options, draws=draws
    )


@pytest.fixture
def from_python(project, fake_trainer, monkeypatch):
    monkeypatch.setenv("AUTOTUNE_CACHE", str(fake_trainer.parent))
    return lambda **options: api.estimate_memory(project.config, python=fake_trainer, **options)


def test_the_host_limit_bounds_the_probes_and_not_the_answer(estimate, tmp_path):
    code, needs, _ = estimate("--batch-size", 64, "--host-memory", "200MiB", draws=True)
    tensors = fake_footprint.tensor_bytes(64, 1024 * 1024)
    assert code == 0 and all(probe["host_bytes"] < 200 * MIB for probe in needs["probes"])
    assert needs["allocator_bytes"] == pytest.approx(tensors, rel=0.01)
    shares = (needs[f"{share}_bytes"] for share in ("program", "allocator", "reader"))
    assert needs["host_bytes"] == sum(shares) and needs["savings"][0]["change"] == "batch_size: 32"
    on_the_cpu_only = needs["host_bytes"] - needs["host_bytes_with_gpu"]
    assert on_the_cpu_only == pytest.approx(1.12 * tensors, rel=0.01)
    assert needs["gpu_bytes_low"] < tensors < needs["gpu_bytes"] < needs["gpu_bytes_high"]
    first, *_, last = needs["cards"]
    assert (first["memory_bytes"], first["largest_batch"], last["change"]) == (4 * GIB, 4, None)
    evaluation = needs["evaluation"]
    assert evaluation["host_bytes_beside"] == evaluation["host_bytes"] + needs["host_bytes"]
    assert "not been checked on a GPU" in needs["method"]
    assert Image.open(tmp_path / needs["plot"]).width > 500
    assert json.loads((tmp_path / "results/estimate/estimate.json").read_text()) == needs


def test_a_limit_that_no_probe_fits_is_named(estimate):
    code, _, said = estimate("--host-memory", "8MiB")
    assert code == 2 and "Raise --host-memory" in said


def test_python_is_told_the_name_of_its_own_argument(from_python):
    with pytest.raises(api.InputError, match="Raise host_memory"):
        from_python(host_memory="8MiB", cpu=True)


def test_a_gpu_that_is_there_is_measured_and_scales_the_answer(from_python, monkeypatch):
    fake_gpu.install(monkeypatch, [fake_gpu.Card("GPU-a", 24 * GIB)])
    monkeypatch.setenv("FAKE_WORKER", json.dumps({"gpus": 1}))
    needs = from_python()
    (check,) = needs.gpu_checks
    tensors = fake_footprint.tensor_bytes(8, 128 * 128)
    assert check.projected_bytes == tensors
    assert check.allocator_bytes == int(tensors * fake_footprint.ON_A_GPU)
    assert needs.gpu_bytes == pytest.approx(1.1 * check.allocator_bytes + 1818 * MIB, abs=2)
    assert "scaled by that ratio, 1.25" in needs.method and needs.plot is None


@pytest.mark.parametrize("batch_size", [0, 2.5, "8"])
def test_a_batch_size_that_is_not_a_positive_integer_is_refused(from_python, batch_size):
    with pytest.raises(api.InputError, match="batch_size"):
        from_python(batch_size=batch_size)


@pytest.mark.parametrize(("options", "is_padded"), [((), True), (("--batch-size", 8), False)])
def test_padding_is_assumed_as_for_a_config_of_that_batch_size_and_is_stated(
    estimate, project, options, is_padded
):
    resizer = "keep_aspect_ratio_resizer { min_dimension: 600 max_dimension: 1024"
    project.edit("fixed_shape_resizer { height: 1024 width: 1024", resizer)
    project.edit("batch_size: 8", "batch_size: 1")
    code, needs, _ = estimate(*options)
    assert code == 0
    assert any("pad_to_max_dimension" in note["message"] for note in needs["findings"]) == is_padded
