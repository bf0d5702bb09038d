"""Search results that are written out by hand."""

from dataclasses import replace

from autotune.core.candidate import Buffers, Candidate, Optimizer, Size
from autotune.core.result import (
    Machine,
    Plan,
    Result,
    Status,
)
from autotune.core.trial import Measurement, Outcome, Score, Stage, Trial
from autotune.core.units import GIB
from autotune.report import pages

USERS = Candidate(
    batch_size=4,
    resolution=Size(160, 160),
    pad_to_max_dimension=False,
    augmentations=("random_crop_image",),
    optimizer=Optimizer.MOMENTUM,
    learning_rate=0.08,
    epsilon=None,
    decay=0.0,
    anchor_scale=4.0,
    buffers=Buffers(2048, 8, 2, 64),
)
ADAM = USERS.but(optimizer=Optimizer.ADAM, learning_rate=0.001, epsilon=1e-7)


def trial(candidate, ap=None, stage=Stage.CHALLENGE, seed=0, alone=False, images=800, **measured):
    """Return a trial that takes a minute, of which 10 s are start-up and 40 s are training."""
    scores = () if ap is None else (Score(images // 2, ap / 2, ap), Score(images, ap, 1.5 * ap))
    usual = {
        "outcome": Outcome.OK,
        "startup_seconds": 10.0,
        "train_seconds": 40.0,
        "images_per_second": (20 if alone else 12) * 160**2 / candidate.shape.pixels,
        "peak_host_bytes": GIB + 9000 * candidate.shape.pixels,
        "seconds_per_image": (scores and 0.05 * candidate.shape.pixels / 160**2) or None,
        "scores": scores,
    }
    measured = Measurement(**usual | measured)
    return Trial(0, stage, candidate, seed, 0, measured, planned_steps=2000, cores=1, alone=alone)


def run(*trials, winner=ADAM, workers=1, **fields):
    """Return a result with these trials between a memory test and a probe of the user's config."""
    trials = (trial(USERS.but(learning_rate=0.001), stage=Stage.FIT, alone=True), *trials)
    trials = (*trials, trial(USERS, 0.2, Stage.BASELINE))
    trials = [
        replace(
            t, number=n, started_seconds=n // workers * 60, ended_seconds=n // workers * 60 + 60
        )
        for n, t in enumerate(trials)
    ]
    own = [t for t in trials if t.candidate == winner] or [replace(trials[0], candidate=winner)]
    elapsed, machine = trials[-1].ended_seconds + 60, Machine("a CPU", "a trainer", 8 * GIB, None)
    result = Result(
        *(Status.CONFIRMED, "A verdict.", 1200, elapsed, 0, machine),
        *(trials[-1], own[0], tuple(trials)),
        plan=Plan(2000, 10, 1 / 6),
    )
    return replace(result, **fields)


def summary(result):
    return pages.render("report.md", result=result)
