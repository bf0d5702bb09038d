import time
from dataclasses import replace

import pytest

from autotune.core.trial import EXPLOSION_FACTOR
from autotune.core.units import GIB
from autotune.metrics import scoring
from autotune.runtime import host
from autotune.runtime.limits import Limits
from autotune.runtime.pool import Pool
from autotune.runtime.runner import Recording, Runner
from autotune.worker import messages
from tests.support.inputs import Project


@pytest.fixture
def demo(tmp_path):
    demo = Project(tmp_path / "demo", train_images=200, validation_images=40)
    demo.edit('"demo_', f'"{demo.folder}/demo_')
    return demo


@pytest.fixture
def prober(trainer, demo, tmp_path):
    """Makes a function that runs one real probe of the demo, and gives its measurement and AP50."""
    pools = []

    def make(limit_bytes=8 * GIB, **launch):
        if host.is_x86():  # as in a search
            launch.setdefault("probe_environment", messages.FAST_KERNELS)
        pools.append(
            Pool(
                replace(trainer.launch, **launch), Limits(limit_bytes, cpu=True), tmp_path / "logs"
            )
        )
        runner, detections = Runner(pools[-1]), tmp_path / "detections.npz"

        def probe(rate, steps, epsilon=1.0, decay=0, **changes):
            taken = range(changes.get("first_step", 0), steps)
            rates = [rate * min(1, (step + 1) / 20) / (1 + decay * step) for step in taken]
            job = messages.Probe(str(demo.config), 0, rates, epsilon, steps, EXPLOSION_FACTOR)
            job = replace(job, detections_path=str(detections), validation_images=40)
            recording = Recording(batch_size=8)
            runner.run("shape", replace(job, **changes), recording, time.monotonic() + 600)
            measured = recording.measurement()
            return measured, scoring.match(detections).average_precision()[
                1
            ] if measured.ok else None

        return probe

    yield make
    for pool in pools:
        pool.close()
