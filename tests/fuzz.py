"""Feed damaged files to every parser. A traceback or a hang ends the run with its seed.

python -m tests.fuzz [SECONDS] [FIRST_SEED]
"""

import contextlib
import faulthandler
import gzip
import io
import itertools
import sys
import tempfile
import time
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.progress import Progress
from autotune.data import example as ex
from autotune.diagnosis.explain import explain_log
from autotune.diagnosis.log_rules import rules
from autotune.options.study_file import read_study
from autotune.prepare import preflight
from autotune.prepare.check import check
from autotune.prepare.preflight import Source
from autotune.runtime.trainer import find_trainer
from tests.support.fuzz_inputs import TARGETS
from tests.support.inputs import Project, image_bytes, record, write_records
from tests.support.logs import HEALTHY, START, ap, failure, steps
from tests.support.mutation import mutate_bytes, mutate_text

HANG_SECONDS = 10
STUDIES = sorted((Path(__file__).parents[1] / "studies").glob("*.toml"))


def fuzz(project, seed):
    originals = {
        path: path.read_bytes() for path in (project.config, project.label_map, project.train)
    }
    path = list(originals)[seed % 3]
    form = seed // 3 % 3
    if path != project.train and form:
        path.write_bytes(mutate_text(path.read_text(), seed).encode(["utf-8", "utf-16"][form - 1]))
    elif form:  # inside the framing, which would otherwise catch everything
        image = image_bytes(["JPEG", "PNG", "BMP", "GIF"][seed % 4], (8, 8))
        valid = record({ex.HEIGHT: [8], ex.WIDTH: [8]}, image=image)
        write_records(path, [mutate_bytes(valid, seed), record(image=mutate_bytes(image, seed))])
    else:
        path.write_bytes(mutate_bytes(originals[path], seed))
    check(Source(project.config), Progress())
    path.write_bytes(originals[path])
    TARGETS[seed % len(TARGETS)](project, seed)
    fuzz_log(seed)
    fuzz_study_file(project.folder / "study.toml", seed)


def fuzz_log(seed):
    example = rules()[seed % len(rules())].example
    text = "\n".join((HEALTHY, START, steps(300), ap(0), failure(example)))
    raw = mutate_bytes(text.encode(["utf-8", "utf-16", "utf-32-le"][seed % 3]), seed)
    for form in (raw, mutate_text(text, seed).encode(), mutate_bytes(gzip.compress(raw), seed)):
        assert explain_log(io.BufferedReader(io.BytesIO(form))).advice


def fuzz_study_file(path, seed):
    text = STUDIES[seed % len(STUDIES)].read_text()
    for raw in (mutate_bytes(text.encode(), seed), mutate_text(text, seed).encode()):
        path.write_bytes(raw)
        with contextlib.suppress(InputError):
            read_study(path)


def main(seconds=60, first_seed=0):
    trainer = find_trainer(None, Progress())
    preflight.find_trainer = lambda *arguments: trainer
    with tempfile.TemporaryDirectory() as folder:
        project, ends = Project(Path(folder), 2, 1), time.monotonic() + seconds
        for seed in itertools.count(first_seed):
            print(f"\rseed {seed}", end="", file=sys.stderr)
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
            fuzz(project, seed)
            if time.monotonic() > ends:
                break
    faulthandler.cancel_dump_traceback_later()
    print(f"\n{seed - first_seed + 1:,} damaged inputs, and no traceback or hang")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
