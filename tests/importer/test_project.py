"""What `init` writes is sound, and a rerun loses nothing."""

import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

from autotune.check.inspection import inspect
from autotune.check.overrides import Overrides
from autotune.core.errors import InputError
from autotune.core.progress import Progress
from autotune.data.label_map import read_label_map
from autotune.importer.project import write_project
from autotune.options.study_file import read_study
from autotune.pipeline.knobs import BATCH_SIZE
from autotune.pipeline.schedule import NUM_STEPS
from tests.importer.exports import Photo, some_photos, write_each

ANTS = [Photo(f"ant{n}", 70 + n, [("ant", 5, 5, 50, 50)]) for n in range(2)]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def problems(project, library, **overrides):
    found = inspect(Path(project.config), library, Overrides(**overrides), Progress()).findings
    return [finding for finding in found if finding.severity != "note"]


@pytest.fixture(autouse=True)
def photos(root):
    write_each(some_photos(8), root)


def test_the_project_works_from_another_directory(init, library, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = init(Path("my [v2] café"), "pretrained")
    monkeypatch.chdir("/")
    assert problems(project, library) == []
    assert Path(read_study(Path(project.study)).pipeline) == Path(project.config)
    assert Image.open(project.contact_sheet).size == (1600, 848)


def test_the_photo_folder_can_be_the_parent_of_the_working_directory(root, model, monkeypatch):
    (root / "project").mkdir()
    monkeypatch.chdir(root / "project")
    project = write_project(Path(".."), Path(), str(model), Progress())
    assert (project.train_images + project.eval_images, project.findings) == (8, [])


@pytest.mark.parametrize(("models_batch", "batch", "steps"), [(64, 4, 2000), (1, 1, 3000)])
def test_the_config_trains_for_50_epochs(init, root, model, parse, models_batch, batch, steps):
    write_each(some_photos(52, start=8), root)
    config = model / "pipeline.config"
    config.write_text(parse(config.read_text()).set(BATCH_SIZE, models_batch).text)
    written = parse(Path(init().config).read_text())
    assert (written.get(BATCH_SIZE), written.get(NUM_STEPS)) == (batch, steps)


def test_the_box_limits_are_raised_for_a_crowded_photo(init, root, parse):
    crowd = [("cat", x, y, x + 9, y + 9) for x in range(0, 190, 10) for y in range(0, 90, 10)]
    write_each([Photo("crowd", 77, crowd)], root)
    config = parse(Path(init().config).read_text()).message
    blocks = (config.train_config, config.train_input_reader, *config.eval_input_reader)
    assert [block.max_number_of_boxes for block in blocks] == [200] * 3
    limits = config.model.ssd.post_processing.batch_non_max_suppression
    assert (limits.max_total_detections, limits.max_detections_per_class) == (200, 200)


@pytest.mark.slow
def test_the_config_of_each_box_model_in_the_zoo_passes_the_checks(shared, init, root, model):
    crowd = [("cat", x, y, x + 9, y + 9) for x in range(0, 190, 5) for y in range(0, 90, 10)]
    write_each([Photo("crowd", 77, crowd)], root)
    for config in [
        *(shared / "zoo/tf2").glob("*.config"),
        *shared.glob("zoo/downloads/*/*.config"),
    ]:
        shutil.copyfile(config, model / "pipeline.config")
        if any(word in str(config) for word in ("kpts", "deepmac", "mask_rcnn")):
            with pytest.raises(InputError, match="masks or keypoints"):
                init()
        else:
            assert init().findings == [], config


def test_a_rerun_with_the_same_photos_changes_nothing(init, tmp_path):
    init()
    before = contents(tmp_path / "out")
    init(model=None)
    assert contents(tmp_path / "out") == before


def test_classes_keep_their_ids_as_others_come_and_go(init, root, library):
    write_each([Photo("typo", 60, [("cta", 5, 5, 50, 50)])], root)
    assert init().classes == ["cat", "cta", "dog"]
    write_each([Photo("typo", 60, [("cat", 5, 5, 50, 50)]), *ANTS], root)
    project = init()
    assert read_label_map(Path(project.label_map), library.schema).names == {
        1: "cat",
        3: "dog",
        4: "ant",
    }
    assert project.findings == []
    write_each([Photo("typo", 60, [("cta", 5, 5, 50, 50)])], root)
    assert read_label_map(Path(init().label_map), library.schema).names[2] == "cta"


def test_edited_files_are_kept_and_the_study_still_covers_a_new_class(init, root, library):
    project = init()
    edited = {
        Path(path): Path(path).read_text() + "# Mine\n" for path in (project.config, project.study)
    }
    for path, text in edited.items():
        path.write_text(text)
    write_each(ANTS, root)
    project = init()
    assert {path: path.read_text() for path in edited} == edited
    assert any("num_classes" in f.message and f.severity == "warning" for f in project.findings)
    assert (
        problems(project, library, label_map=str(read_study(Path(project.study)).label_map)) == []
    )


def test_another_model_is_refused_for_an_edited_config(init, model, tmp_path):
    Path(init().config).write_text("# Mine")
    with pytest.raises(InputError, match="cannot apply"):
        init(model=shutil.copytree(model, tmp_path / "another"))


def test_an_edited_label_map_is_kept_and_says_what_it_lacks(init, root, tmp_path):
    label_map = Path(init().label_map)
    label_map.write_text("item { id: 1 name: 'dog' } item { id: 2 name: 'cat' }")
    project = init()
    assert (project.classes, project.findings) == (["dog", "cat"], [])
    before = contents(tmp_path / "out")
    write_each(ANTS, root)
    with pytest.raises(InputError, match=r'id: 3\s+name: "ant"'):
        init()
    assert contents(tmp_path / "out") == before


def test_the_ids_suggested_for_a_renamed_label_map_are_free(init):
    label_map = Path(init().label_map)
    label_map.write_text("item { id: 1 name: 'Katze' } item { id: 2 name: 'Hund' }")
    with pytest.raises(
        InputError, match=r'(?s)display_name.*id: 3\s+name: "cat".*id: 4\s+name: "dog"'
    ):
        init()
    label_map.write_text(
        "item { id: 1 name: 'cat' display_name: 'Katze' } item { id: 2 name: 'dog' display_name: 'Hund' }"
    )
    assert init().findings == []


@pytest.mark.parametrize("name", ["train.record", "init.json"])
def test_the_users_own_files_are_never_replaced(init, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        init(tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_a_project_inside_the_photo_folder_is_not_read_and_changes_nothing_else(init, root):
    before = contents(root)
    init(root / "project")
    assert init(root / "project").skipped == []
    shutil.rmtree(root / "project")
    assert contents(root) == before


@pytest.mark.parametrize("out", [".", "more"])
def test_a_folder_of_photos_is_refused_as_the_project(init, root, out):
    write_each(ANTS, root / "more")
    before = contents(root)
    with pytest.raises(InputError, match="never changes the photo folder"):
        init(root / out)
    assert contents(root) == before


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("renames", range(7))
def test_a_rerun_recovers_from_a_kill_before_any_rename(init, root, renames):
    out = root / "project"
    if not (child := os.fork()):
        left = iter(range(renames))

        def or_die(rename):
            return lambda *paths: os._exit(9) if next(left, None) is None else rename(*paths)

        os.rename, os.replace = or_die(os.rename), or_die(os.replace)
        try:
            init(out)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    write_each(ANTS, root)
    project = init(out)
    assert (sorted(project.classes), project.findings) == (["ant", "cat", "dog"], [])
    assert not list(out.glob("*.partial*"))
