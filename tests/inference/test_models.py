"""`evaluate`, `export_model`, `predict` and the reports of model folders, with the fake worker."""

import io
import json
import re
import runpy
import shutil
import sys
import zipfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pandas
import pytest
from flatbuffers import flexbuffers
from PIL import Image
from pycocotools.coco import COCO

from autotune import InputError, evaluate, export_model, predict, train
from autotune.core.progress import Progress
from autotune.data import example, tfrecord
from autotune.inference.flatbuffer import Node
from autotune.inference.publish import publish
from autotune.inference.trained_model import model_request
from autotune.options import settings
from autotune.training import model_reports
from tests.cli.conftest import fake_trainer  # noqa: F401
from tests.support.inputs import Project, image_bytes, record, write_checkpoint, write_records


@pytest.fixture
def faked(fake_trainer, monkeypatch):  # noqa: F811
    monkeypatch.setenv("AUTOTUNE_CACHE", str(fake_trainer.parent))
    return {"python": fake_trainer, "cpu": True}


@pytest.fixture(scope="module")
def trained(fake_trainer, tmp_path_factory):  # noqa: F811
    project = Project(tmp_path_factory.mktemp("trained") / "project")
    project.label_map.write_text(project.label_map.read_text() + "item { id: 4 name: '<b>$x^$' }")
    project.edit("num_classes: 3", "num_classes: 5")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTOTUNE_CACHE", str(fake_trainer.parent))
        patch.setenv("FAKE_WORKER", json.dumps({"aps": {"10": 0.9}}))
        options = {"steps": 20, "eval_every": 10, "python": fake_trainer, "cpu": True}
        train(project.config, project.folder / "model", **options)
    return project


@pytest.fixture
def model(trained, tmp_path):
    return Path(shutil.copytree(trained.folder / "model", tmp_path / "model"))


def test_evaluate_takes_the_best_checkpoint_and_leaves_edited_files_alone(model, faked):
    evaluation = evaluate(model, **faked)
    assert (evaluation.checkpoint, evaluation.step) == (str(model / "best/step-10"), 10)
    assert (evaluation.ap, evaluation.threshold) == (pytest.approx(1), 0.75)
    assert [row.ap is None for row in evaluation.classes] == [False, False, False, True]
    assert len(evaluation.pictures) == 4 and Image.open(evaluation.pictures[0]).width > 1000
    assert "&lt;b&gt;$x^$" in Path(evaluation.report).read_text()
    assert len(repr(evaluation)) < 500

    Path(evaluation.report).write_text("my notes")
    with pytest.raises(InputError, match=r"evaluation\.html.*has been edited since"):
        evaluate(model, checkpoint="latest", **faked)
    assert Path(evaluation.report).read_text() == "my notes"


def test_a_folder_trained_without_autotune_needs_only_its_config(model, trained, faked, tmp_path):
    own = tmp_path / "own"
    own.mkdir()
    with pytest.raises(InputError, match="holds no checkpoint"):
        evaluate(own, **faked)
    for file in model.glob("ckpt-*"):
        shutil.copy(file, own)
    with pytest.raises(InputError, match="--pipeline"):
        evaluate(own, **faked)
    with pytest.raises(InputError, match=r"no validation records at absent\.record"):
        evaluate(own, pipeline=trained.config, eval_records="absent.record", **faked)
    evaluation = evaluate(own, pipeline=trained.config, **faked)
    assert evaluation.step == 20 and f"--pipeline {trained.config}" in evaluation.next_command


def test_the_hidden_files_of_macos_do_not_hide_a_folders_only_config(model, faked):
    shutil.rmtree(model / "logs")
    (model / "pipeline.config").rename(model / "ssd.config")
    (model / "._ssd.config").write_bytes(b"\0\5\26\7 made by macOS")
    assert evaluate(model, **faked).step == 10


def test_a_checkpoints_name_is_looked_up_in_the_model_folder_first(model, faked, monkeypatch):
    monkeypatch.chdir(other := shutil.copytree(model, model.with_name("other")))
    for name in ("ckpt-10", "best/step-10"):
        assert evaluate("../model", checkpoint=name, **faked).checkpoint.endswith(f"model/{name}")
    assert evaluate(model, checkpoint="./ckpt-10", **faked).checkpoint == str(other / "ckpt-10")
    (model / "ckpt-10.index").unlink()
    assert evaluate(model, checkpoint="ckpt-10", **faked).checkpoint == str(other / "ckpt-10")


def test_the_shipped_script_does_not_take_a_hidden_file_for_the_model(model, faked, monkeypatch):
    export = export_model(model, model / "out", format="tflite", **faked)
    for name in ("._model.tflite", "._model.json"):
        (model / "out" / name).write_bytes(b"\0\5\26\7 made by macOS")
    runtime = SimpleNamespace(Interpreter=lambda path, **_: sys.exit(path))
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", runtime)
    monkeypatch.setattr(sys, "argv", ["detect.py", "photo.jpg"])
    with pytest.raises(SystemExit) as stopped:
        runpy.run_path(str(model / "out/detect.py"), run_name="__main__")
    assert stopped.value.code == export.path


def test_exports_share_a_folder_and_a_large_loss_of_ap_is_a_warning(model, faked, tmp_path):
    out = tmp_path / "out"
    whole = export_model(model, out, **faked)
    assert (whole.path, whole.bytes) == (str(out / "saved_model"), 5)
    assert (whole.ap, whole.seconds_per_image, whole.findings) == (whole.checkpoint_ap, 0.25, ())
    assert (out / "labels.txt").read_text().splitlines()[3:] == ["<b>$x^$", "???"]

    small = export_model(model, out, quantize="int8", **faked)
    assert small.path == str(out / "model-int8.tflite") and small.ap < 0.7 * small.checkpoint_ap
    assert "lowers AP from 1.000" in small.findings[0].message
    assert "mean 127.5, 127.5, 127.5" in Path(small.description).read_text()
    prediction = predict(out, out / "samples", tmp_path / "seen", **faked)
    assert (prediction.model, prediction.images, prediction.threshold) == (small.path, 3, 0.75)

    (out / "saved_model/notes.txt").write_text("mine")
    with pytest.raises(InputError, match="saved_model"):
        export_model(model, out, **faked)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("fixed_shape_resizer { height: 128 width: 128", "identity_resizer {", "fixed_shape"),
        ("_v1_keras", "_v1", "TF1"),
    ],
)
def test_what_tflite_cannot_take_is_refused_with_the_alternative(model, faked, old, new, reason):
    config = model / "pipeline.config"
    config.write_text(config.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"{reason}.*--format saved-model"):
        export_model(model, model / "out", format="tflite", **faked)
    assert not (model / "out").exists()


def test_predict_turns_photos_upright_and_skips_the_unreadable(model, faked, tmp_path):
    folder = tmp_path / "photos"
    (folder / "more").mkdir(parents=True)
    upright = np.zeros((96, 48), np.uint8)
    upright[16:32, 8:24] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(folder / "a.JPG", exif=exif, quality=100)
    Image.fromarray(upright.astype(np.uint16) * 200 + 999).save(folder / "a.png")
    Image.fromarray(upright).convert("CMYK").save(folder / "more/a.jpg", quality=100)
    whole = io.BytesIO()
    Image.effect_noise((64, 64), 50).save(whole, "JPEG")
    (folder / "cut.jpg").write_bytes(whole.getvalue()[:900])
    (folder / "phone.heic").write_bytes(b"\0\0\0\x18ftypheic")
    (folder / "._a.jpg").write_bytes(b"\0")
    (folder / "notes.txt").write_text("no photo")

    for _ in range(2):  # The second run must not take the first one's pictures for photos.
        prediction = predict(model, folder, folder, threshold=0.6, **faked)
    assert [Path(photo.path).name for photo in prediction.skipped] == ["cut.jpg", "phone.heic"]
    assert len(set(prediction.pictures)) == prediction.images == 3
    coco = COCO(prediction.path)
    assert [(image["width"], image["height"]) for image in coco.imgs.values()] == [(48, 96)] * 3
    assert [(box["category_id"], box["bbox"]) for box in coco.anns.values()] == [
        (2, [8, 16, 16, 16])
    ] * 3

    with pytest.raises(InputError, match="none of the photos can be read"):
        predict(model, folder / "cut.jpg", tmp_path / "none", **faked)


def test_predict_takes_a_stored_threshold_only_for_the_same_weights(model, faked, tmp_path):
    Image.new("RGB", (20, 20)).save(photo := tmp_path / "photo.jpg")
    write_checkpoint(other := tmp_path / "ckpt-10")
    Path(f"{other}.data-00000-of-00001").write_text(f"{10:48}")
    assert evaluate(model, **faked).step == 10
    moved = model.rename(tmp_path / "moved")

    def threshold(checkpoint):
        return predict(moved, photo, tmp_path / "out", checkpoint=checkpoint, **faked).threshold

    assert [threshold(name) for name in ("ckpt-10", "latest", str(other))] == [0.75, 0.3, 0.3]
    stored = moved / "evaluation/evaluation.json"
    released = json.loads(stored.read_text())
    del released["checkpoint_digest"]
    stored.write_text(json.dumps(released))
    assert threshold(None) == 0.75


def test_one_bad_photo_never_stops_predict(model, faked, tmp_path):
    folder, out = tmp_path / "photos", tmp_path / "out"
    (folder / "blocked").mkdir(parents=True)
    long_names = ["é" * 122 + ".jpg", "é" * 122 + "s.jpg"]
    for name in (*long_names, "blocked/a.jpg", "z.jpg"):
        Image.new("RGB", (20, 20)).save(folder / name)
    Image.new("RGB", (13, 20)).save(folder / "huge.jpg")
    out.mkdir()
    (out / "blocked").write_text("a file where a folder of pictures would go")
    prediction = predict(model, folder, out, **faked)
    assert [Path(photo.path).name for photo in prediction.skipped] == ["a.jpg", "huge.jpg"]
    listed = [Path(image["file_name"]).name for image in COCO(prediction.path).imgs.values()]
    assert sorted(listed) == sorted([*long_names, "z.jpg"])
    assert len(list(out.glob("*.detections.jpg"))) == 3


def test_a_tflite_file_has_the_configs_nms_ordered_outputs_and_labels(model, faked, tmp_path):
    config = model / "pipeline.config"
    settings = "max_detections_per_class: 300 use_class_agnostic_nms: true soft_nms_sigma: 0.5"
    config.write_text(re.sub(r"max_detections_per_class: \d+", settings, config.read_text()))
    export = export_model(model, tmp_path / "out", input_type="uint8", **faked)
    assert (export.format, export.input_type) == ("tflite", "uint8")
    assert "no soft NMS" in export.findings[0].message

    graph = Node.root(bytearray(Path(export.path).read_bytes())).children(2)[0]
    options = flexbuffers.Loads(graph.children(3)[1].content(5))
    assert options["detections_per_class"] == 300 and not options["use_regular_nms"]
    assert options["max_detections"] == 20
    order = np.frombuffer(graph.content(2, 4), "<i4").tolist()
    assert order == [3, 2, 1, 0]
    names = [graph.children(0)[index].content(3).decode() for index in order]
    assert names == ["detection_boxes", "detection_classes", "detection_scores", "num_detections"]
    assert zipfile.ZipFile(export.path).read("labels.txt") == Path(export.labels).read_bytes()

    script = tmp_path / "out/detect.py"
    assert "ai_edge_litert" in script.read_text()
    script.write_text("my version")
    export_model(model, tmp_path / "out", format="tflite", **faked)
    assert script.read_text() == "my version"
    with pytest.raises(InputError, match="input_type is for TFLite"):
        export_model(model, tmp_path / "out", format="saved-model", input_type="uint8", **faked)


def test_int8_is_calibrated_on_every_class_of_sorted_records(model, faked, tmp_path, monkeypatch):
    names = [item.name for item in evaluate(model, **faked).classes[:2]]
    first, last = (
        record({example.CLASS_TEXT: [name.encode()], example.CLASS_ID: [number]})
        for number, name in enumerate(names, 1)
    )
    records = write_records(tmp_path / "sorted.record", [first] * 450 + [last] * 50)
    monkeypatch.setenv("FAKE_CALIBRATION_COPY", str(copy := tmp_path / "calibration.record"))
    export_model(model, tmp_path / "out", quantize="int8", train_records=records, **faked)
    parsed = map(example.Example.FromString, tfrecord.records(copy))
    classes = Counter(
        example.values(item, example.CLASS_ID, example.INTEGERS)[0] for item in parsed
    )
    assert classes == {1: 180, 2: 20}


def test_a_worse_export_does_not_replace_the_published_one(model, faked, tmp_path):
    unseen = [
        record({example.FILENAME: [b"new-%d.jpg" % n]}, image=image_bytes(size=(70 + n, 70)))
        for n in range(4)
    ]
    records = write_records(tmp_path / "new.record", unseen)
    request = model_request(model, settings.checked({**faked, "eval_records": records}))
    folder, outcomes = tmp_path / "published", []
    for quantize in ("float16", "int8"):  # The fake int8 model misses half of the objects.
        export = export_model(model, tmp_path / quantize, quantize=quantize, **faked)
        outcomes.append(publish(request, Path(export.path), folder, Progress()))
    assert [outcome.published for outcome in outcomes] == [True, False]
    assert (outcomes[1].images, outcomes[1].previous_ap) == (4, pytest.approx(1))
    write_records(
        records, [record({example.FILENAME: [b"empty.jpg"]}, (), image_bytes(size=(90, 90)))]
    )
    outcome = publish(request, Path(export.path), folder, Progress())
    assert not outcome.published and "cannot be compared" in outcome.reason
    assert [path.name for path in folder.glob("*.tflite")] == ["model-float16.tflite"]


@pytest.mark.parametrize(
    ("form", "names"),
    [
        ("tflite", {"model.tflite", "model.json", "model.md"}),
        ("saved-model", {"saved_model/saved_model.pb", "saved_model.json", "saved_model.md"}),
    ],
)
def test_only_the_exports_own_files_are_published(model, faked, tmp_path, form, names):
    out, folder = tmp_path / "out", tmp_path / "published"
    export_model(model, out, quantize="float16", **faked)
    export = export_model(model, out, format=form, **faked)
    predict(out, out / "samples", out / "predictions", **faked)
    publish(model_request(model, settings.checked(faked)), Path(export.path), folder, Progress())
    found = {str(path.relative_to(folder)) for path in folder.rglob("[!.]*") if path.is_file()}
    assert found == names | {"labels.txt", "label_map.pbtxt", "detect.py", "trained-on.txt"}


def test_a_full_disk_leaves_the_published_model_in_place(model, faked, tmp_path, monkeypatch):
    unseen = record({example.FILENAME: [b"new.jpg"]}, image=image_bytes(size=(70, 70)))
    records = write_records(tmp_path / "new.record", [unseen])
    request = model_request(model, settings.checked({**faked, "eval_records": records}))
    folder = tmp_path / "published"
    old, new = (
        Path(export_model(model, tmp_path / "out", quantize=quantize, **faked).path)
        for quantize in ("int8", "float16")
    )
    publish(request, old, folder, Progress())
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with monkeypatch.context() as full_disk, pytest.raises(OSError, match="No space"):
        full_disk.setattr(shutil, "copyfile", Mock(side_effect=OSError(28, "No space left")))
        publish(request, new, folder, Progress())
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert publish(request, new, folder, Progress()).published
    assert [path.name for path in folder.glob("*.tflite")] == ["model-float16.tflite"]


def test_trainings_are_ranked_only_on_the_same_validation_set(model, trained, faked, tmp_path):
    second = tmp_path / "=rival"
    train(trained.config, second, steps=5, **faked)
    document, lines = model_reports.compare_models([second, model], tmp_path / "compared")
    assert document["best"] == "model" and "0.250 for =rival" in lines[-2]
    table = pandas.read_csv(tmp_path / "compared/trainings.csv")
    assert table[["name", "best_step"]].values.tolist() == [["'=rival", 5], ["model", 10]]

    other = write_records(tmp_path / "other.record", [record()] * 2)
    train(trained.config, second, steps=5, eval_records=other, **faked)
    document, _ = model_reports.compare_models([second, model], tmp_path / "compared")
    assert document["best"] is None and "different validation sets" in document["verdict"]


def test_report_writes_the_page_again_and_names_a_damaged_record(model, tmp_path):
    assert model_reports.is_model_folder(model) and not model_reports.is_model_folder(tmp_path)
    (model / "report.html").unlink()
    document, _ = model_reports.report_model(model)
    assert "at step 10" in Path(document["report"]).read_text()

    (model / "training.json").write_text('{"format": 1, "scor')
    with pytest.raises(InputError, match=r"training\.json.*damaged"):
        model_reports.report_model(model)


def test_a_misspelt_option_gets_a_suggestion():
    with pytest.raises(InputError, match="patience"):
        train("pipeline.config", "model", patiense=3)
    with pytest.raises(InputError, match="format: 'onnx' is not one of"):
        export_model("model", "out", format="onnx")
