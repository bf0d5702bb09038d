"""How long a probe takes to reach its first step, against the library's own script.

The script is `model_main_tf2.py`, run as a program. Beside it are only the repairs that a newer
TensorFlow needs, and a stop after the first step.
"""

import os
import subprocess
import time
from pathlib import Path

from autotune.core.candidate import Candidate, Size
from autotune.core.trial import EXPLOSION_FACTOR
from autotune.probe import limits
from autotune.probe.pool import Pool
from autotune.probe.runner import Recording, Runner
from autotune.space import knobs
from autotune.worker import messages
from studies.parts import Figures
from studies.tuning.bench import Bench, save

_SCRIPT = f"""
import functools, os, runpy, sys
sys.path.insert(0, {str(Path(messages.__file__).parents[1])!r})
import compat
del sys.path[0]
compat.choose_keras()
compat.supply_missing()
from object_detection import model_lib_v2
model_lib_v2.train_loop = functools.partial(model_lib_v2.train_loop, num_steps_per_iteration=2)
summary = model_lib_v2.tf.compat.v2.summary
def scalar(name, *args, write=summary.scalar, **kwargs):
    if name == "Loss/total_loss" and model_lib_v2.tf.executing_eagerly():
        os._exit(0)
    return write(name, *args, **kwargs)
summary.scalar = scalar
runpy.run_module("object_detection.model_main_tf2", run_name="__main__", alter_sys=True)
os._exit(1)
"""
_STEPS = 24


def measure(bench: Bench, folder: Path) -> Figures:
    """Every probe is held against the script's time on the config as it is given."""
    given = knobs.candidate_of(bench.config).but(decay=0.0)
    changes = {
        "the first probe": given,
        "a new rate and epsilon": given.but(learning_rate=1e-4, epsilon=given.epsilon and 1e-6),
        "a new augmentation set": given.but(augmentations=given.augmentations[:-1]),
        "a new batch": given.but(batch_size=2 * given.batch_size),
        "a new resolution": given.but(
            resolution=Size(*(side and 2 * side for side in given.resolution))
        ),
    }
    library = _library_seconds(bench, folder)
    figures: Figures = {"the library's script": {"seconds": round(library, 1)}}
    with Pool(bench.trainer.launch, limits.resolve(limits.Request()), folder) as pool:
        for change, candidate in changes.items():
            recording = Recording(candidate.batch_size)
            Runner(pool).run(candidate.shape, _job(bench, candidate, folder), recording)
            measured = recording.measurement()
            assert measured.startup_seconds, measured.reason
            figures[change] = {
                "seconds": round(measured.startup_seconds, 2),
                "share": round(measured.startup_seconds / library, 3),
                "with_its_imports": measured.cold_start_seconds
                and round(measured.cold_start_seconds, 2),
            }
    return figures


def _job(bench: Bench, candidate: Candidate, folder: Path) -> messages.Probe:
    return messages.Probe(
        config_path=str(save(knobs.with_candidate(bench.config, candidate), folder)),
        seed=0,
        learning_rate=candidate.learning_rate,
        epsilon=candidate.epsilon,
        decay=0.0,
        warmup_steps=_STEPS,
        until_step=_STEPS,
        max_train_seconds=10.0,
        explosion_factor=EXPLOSION_FACTOR,
    )


def _library_seconds(bench: Bench, folder: Path) -> float:
    """To the end of its first call, of two steps, which builds the same graph as a hundred."""
    launch, started = bench.trainer.launch, time.monotonic()
    flags = [f"--pipeline_config_path={save(bench.config, folder)}", f"--model_dir={folder}/model"]
    with (folder / "library.log").open("w") as log:
        subprocess.run(
            [launch.python, "-c", _SCRIPT, *flags],
            env={**os.environ, **launch.environment},
            stderr=log,
            check=True,
        )
    return time.monotonic() - started
