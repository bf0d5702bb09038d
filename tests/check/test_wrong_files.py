"""Tests the errors for files of the wrong kind, and the grouping of repeated errors."""

import pytest

from autotune.core.errors import InputError
from autotune.data import example as ex
from tests.support.inputs import DEMO_TEXT, image_bytes, record, write_records

PAGE = "\n\n<!DOCTYPE html>\n<html><body>model { }</body></html>"
YOLO = "train: images/train\nnc: 2\nnames:\n  - cat\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        (PAGE, "web page"),
        ('{"payload": {"blob": 1}}', "JSON"),
        ('{\n "cells": []}', "notebook"),
        ("{\\rtf1\\ansi model \\{", "RTF"),
        ("404: Not Found", "server's error"),
        ("item { id: 1 name: 'cat' }", "a label map"),
        ("[net]\nbatch=64\n", "Darknet"),
        (YOLO, "YAML"),
    ],
)
def test_another_file_given_as_the_config(project, findings, text, words, encoding):
    project.config.write_text(text, encoding)
    with pytest.raises(InputError) as raised:
        findings()
    (finding,) = raised.value.findings
    assert words in finding.message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("disc\r\nsquare\r\n", "item { id: 1 name: 'disc' }"),
        ("0 disc\n1 square\n", "item { id: 1 name: 'disc' }"),
        ('["disc", "square"]', "JSON"),
        ("{1: {'id': 1, 'name': 'disc'}}", "item {"),
        ("id,name,colour\n1,disc,red\n", "CSV"),
        (YOLO, "YAML"),
        (PAGE, "web page"),
        (DEMO_TEXT, "a pipeline config"),
        ("item { id: 1 nam: 'disc' }", "Did you mean `name`"),
    ],
    ids=lambda text: text[:20],
)
def test_another_file_given_as_the_label_map(project, findings, text, words):
    project.label_map.write_text(text)
    (finding,) = findings()
    assert (finding.file, words in finding.message) == (str(project.label_map), True)


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("photos/*", "30 photos and 30 XML files"),
        ("photos/0.jpg", "1 photo,"),
        ("photos", "is a folder"),
    ],
)
def test_photos_given_as_records_are_one_finding(project, findings, written, words):
    (photos := project.folder / "photos").mkdir()
    for number in range(30):
        (photos / f"{number}.jpg").write_bytes(image_bytes())
        (photos / f"{number}.xml").write_text("<annotation>\n<folder>photos</folder></annotation>")
    project.edit("demo_train.record", written)
    (finding,) = findings()
    assert words in finding.message and "create_pascal_tf_record.py" in finding.message


def test_shards_with_the_same_problem_are_one_finding(project, findings):
    for number in range(6):
        (project.folder / f"shard-{number}").write_text(PAGE)
    project.edit("demo_train.record", "shard-*")
    (finding,) = findings()
    assert "web page" in finding.message and "Also in 5 more files: shard-1, " in finding.message


def test_unnamed_subjects_are_not_counted_as_the_one_that_is_named(project, findings):
    write_records(project.train, [record({ex.CLASS_TEXT: [b"c%d" % n]}) for n in range(15)])
    *named, rest = findings()
    assert len(named) == 10
    assert "'c10'" in rest.message and "other values, in 4 more records" in rest.message


def test_invalid_items_of_a_label_map_are_all_counted(project, findings):
    project.label_map.write_text("item { name: 'a' }\n" * 25)
    *shown, rest = findings()
    assert (len(shown), rest.message) == (20, "the same goes for 5 more items")
