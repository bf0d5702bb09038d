"""A whole search on a made-up machine, for faults and cases that no recorded task has.

Its truth is written apart from the product's own models of the step size and of the reader.
"""

import math
import random
import weakref
from dataclasses import dataclass, replace

import optuna

from autotune.check.inspection import inspect
from autotune.check.overrides import Overrides
from autotune.core.candidate import Optimizer, QueuedBuffers
from autotune.core.generation import TF1
from autotune.core.limits import MemoryLimits
from autotune.core.progress import Progress
from autotune.core.result import Machine, Objective, PreviousBest
from autotune.core.trial import Score, Stage
from autotune.core.units import GIB, MIB
from autotune.costs.reader import reader_of
from autotune.pipeline.document import Document
from autotune.search.result.summary import Summary, summarize
from autotune.search.state import SearchState
from autotune.search.view import Setup, View
from autotune.space.bounds import Bounds, Length
from autotune.space.portfolio import Member, Portfolio, Settings
from autotune.space.problem import Problem
from autotune.space.space import Space
from autotune.store.database import Database
from autotune.store.locks import Locks
from autotune.store.trial_store import Key, Stored, TrialStore
from autotune.study.history import carried_trials
from autotune.study.loop import Loop
from tests.support.replay_backend import Curve, ReplayBackend

# The tests have a portfolio of their own, so that they do not change when the real one is refitted.
PORTFOLIO = Portfolio(
    ("made-up",),
    (
        Member(Settings(resolution=0.5), Optimizer.ADAM, 0.001, None),
        Member(Settings(resolution=0.5), Optimizer.RMSPROP, 0.0001, 1e-6),
    ),
    exploration_share=0.35,
    reduction_factor=3,
)
DISKS = weakref.WeakKeyDictionary()  # the checkpoints beside each database


class Killed(Exception):
    pass


def step_of(candidate):
    """How far a weight moves for a gradient of 0.008, at momentum 0.9 and at batch 8."""
    damped = 1 if candidate.epsilon is None else math.sqrt(0.008**2 + candidate.epsilon)
    damped *= 10 if candidate.optimizer == "adam" else 1  # whose momentum does not add up
    return 10 * candidate.learning_rate / damped * math.sqrt(8 / candidate.batch_size)


@dataclass
class World:
    """The truth that the search has to find."""

    best_step: float = 1.1
    diverges_above: float = 60.0
    resolution_gain: float = 0.3
    noise: float = 0.003
    start_seconds: float = 14.0
    script_starts: float = 4.6  # that TF2's script takes to its first step
    seconds_per_image: float = 0.009
    pixel_share: float = 0.4  # of an image's time at 128 px, which grows with its area
    bytes_per_pixel: float = 900.0
    library_mib: int = 500
    hangs_at_trial: int | None = None
    users_config_hangs: bool = False
    killed_at_trial: int | None = None
    seconds_per_step: float = 0.0  # beyond its images', so that a larger batch is faster
    helped_by: str = ""  # an augmentation that raises the AP throughout
    ruined_by: str = ""  # one, or an optimizer, that lowers it throughout
    takes_off_after: int = 0  # images
    most_pace_lost: float = 1.0  # to a wrong rate
    rate_caps_accuracy: bool = False  # so that a wrong rate is not made up for by a long training
    decay_lowers_rate: bool = True
    slowdown: float = 1.0  # after the first trial, as when other work starts
    loop_slowdown: float = 1.0  # of the Object Detection API's loop, compared with a probe
    scoring_growth: float = 0.0  # the share by which each trial's scoring is slower than the last
    shared: float = 1.2  # how much slower a trial is beside others

    def step_seconds(self, shape):
        per_image = self.seconds_per_image * (1 + self.pixel_share * (shape.pixels / 128**2 - 1))
        return self.seconds_per_step + shape.batch_size * per_image

    def ap(self, candidate, images):
        rightness = math.exp(-(math.log(step_of(candidate) / self.best_step) ** 2) / 4)
        pace = max(rightness, 1 - self.most_pace_lost)
        pace /= 1 + 20 * candidate.decay * self.decay_lowers_rate
        best = 0.4 * (candidate.shape.pixels / 128**2) ** self.resolution_gain
        best *= 1.4 if self.helped_by in candidate.augmentations else 1
        best *= 0.3 if self.ruined_by in (*candidate.augmentations, candidate.optimizer) else 1
        best *= images > self.takes_off_after
        best *= rightness**0.25 if self.rate_caps_accuracy else 1
        return best * (1 - math.exp(-pace * images / 4000))

    def probe_bytes(self, candidate, data):
        shape, buffers = candidate.shape, candidate.buffers
        model = 1000 * MIB + shape.batch_size * (12 * MIB + shape.pixels * self.bytes_per_pixel)
        if isinstance(buffers, QueuedBuffers):
            floats = buffers.batch_queue_capacity + buffers.num_batch_queue_threads
            per_pixel = 12 * (floats + (buffers.prefetch_queue_capacity + 2) * shape.batch_size)
        else:
            per_pixel = 3 * buffers.num_parallel_batches * shape.batch_size + 60
        shuffled = buffers.shuffle_buffer_size * data.mean_record_bytes
        return int(model + shuffled + per_pixel * data.mean_pixels)


def curves_of(world, problem, seed):
    generator, begun = random.Random(seed), []

    def curve(suggestion):
        begun.append(suggestion)
        if len(begun) == world.killed_at_trial:
            raise Killed
        candidate, confirms = suggestion.candidate, suggestion.stage is Stage.CONFIRM
        start = world.start_seconds * (0.75 + candidate.batch_size / 32)
        start *= 1 if not confirms else 2 if problem.generation is TF1 else world.script_starts
        step_seconds = world.step_seconds(candidate.shape) * (world.slowdown if begun[1:] else 1)
        step_seconds *= world.loop_slowdown if confirms else 1
        hangs = len(begun) == world.hangs_at_trial
        hangs |= world.users_config_hangs and suggestion.length.as_written
        diverges = step_of(candidate) > world.diverges_above

        def score(images):
            ap = max(0.0, world.ap(candidate, images) + generator.gauss(0, world.noise))
            return Score(images, ap, 2 * ap, (ap,))

        return Curve(
            start,
            1e9 if hangs else step_seconds,
            2.2 * world.start_seconds
            if confirms
            else 1.5 * (1 + world.scoring_growth) ** len(begun),
            world.probe_bytes(candidate, problem.data) + confirms * world.library_mib * MIB,
            700 * MIB,
            score,
            1 if diverges else math.inf,
            evaluation_bytes=GIB,
            latency_seconds=0.02 * candidate.shape.pixels / 128**2,
        )

    return curve


@dataclass(eq=False)
class Simulated:
    result: object
    config: Document | None
    study: optuna.Study
    space: Space
    view: View
    summary: Summary
    disk: set

    @property
    def notes(self):
        return self.space.notes

    @property
    def previous_best(self):
        best = self.summary.choice
        return PreviousBest(
            *(best.candidate, best.reasons, self.result.objective, "2026-01-01", best.priors),
            self.space.user.settings(),
        )

    @property
    def stored(self):
        source = self.space.problem.config.text
        return Stored(self.result, source, self.config and self.config.text, {})

    @property
    def winner(self):
        return self.result.winner.candidate

    @property
    def changes(self):
        return {change.setting: change for change in self.result.changes}

    def outcomes(self):
        return [trial.measured.outcome for trial in self.result.trials]


def simulate(
    project,
    library,
    world=None,
    budget=1200,
    gib=16,
    seed=0,
    held_out=100,
    length=None,
    objective=Objective.ACCURACY,
    only_measured=False,
    nights=(),
    store=None,
    slots=1,
    edit=None,
    portfolio=PORTFOLIO,
    max_latency=None,
    validation_sample=None,
    **bounds,
):
    """`nights` are the study's earlier runs. A `store` that holds a run is resumed."""
    inspection = inspect(project.config, library, Overrides(), Progress())
    config, generation = inspection.config, inspection.generation
    config = edit(config) if edit else config
    asked = Bounds.of(**bounds), length or Length(), objective, only_measured
    problem = Problem(config, inspection.train.scanned.summary, generation, *asked)
    space = Space(replace(problem, max_latency_seconds=max_latency))
    limits, store = MemoryLimits(int(gib * GIB)), store or new_store()
    unchanged = [night for night in nights if night.space.problem.config.text == config.text]
    fits = tuple(t for night in unchanged for t in night.result.trials if t.stage is Stage.FIT)
    if nights and nights[-1] in unchanged:
        store.disk.update(nights[-1].disk)
        for trial in carried_trials(nights[-1].result.trials, "last night"):
            store.carry_over(trial, "")
    setup = Setup(space, reader_of(space, 2), limits, held_out, True, seed, fits, portfolio)
    setup = replace(setup, validation_sample=validation_sample)
    world = replace(world or World(), decay_lowers_rate=generation is not TF1)
    curves, spent = curves_of(world, space.problem, seed), store.get(Key.SPENT_SECONDS) or 0.0
    loop = Loop(
        setup,
        ReplayBackend(curves, space, limits, store.disk, spent, slots, world.shared),
        *(store, Progress(), budget),
        state=SearchState(previous_best=nights[-1].previous_best if nights else None),
        on_decision=lambda now, over: store.put(Key.SPENT_SECONDS, now.elapsed_seconds),
    )
    loop.run()
    view, emitted = View(setup, loop.snapshot()), None
    machine = Machine("a made-up machine", "a made-up trainer", limits.host_bytes, None)
    summary = summarize(view, machine, interrupted=False)
    if winner := summary.winner:
        emitted = view.emitter.config(config, winner.candidate, winner.length)
    result = replace(summary.result, succession=summary.succession)
    return Simulated(result, emitted, store.study, space, view, summary, store.disk)


def new_store(database=None):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    database = database or Database(optuna.storages.InMemoryStorage(), Locks())
    if not optuna.get_all_study_names(database.storage):
        TrialStore.create(database, "autotune", {})
    store = TrialStore(database, "autotune")
    store.join()
    store.disk = DISKS.setdefault(database.storage, set())
    return store
