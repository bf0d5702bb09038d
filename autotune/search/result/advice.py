"""Warns of what a user should know about the emitted config, beyond its changes."""

import statistics
from collections.abc import Iterator

from autotune.check.training_rules import BATCH_OF_ONE
from autotune.core.candidate import Candidate
from autotune.core.finding import Finding, Severity
from autotune.core.result import Objective
from autotune.core.trial import Outcome, Stage
from autotune.core.units import MIB, counted, format_duration, format_size
from autotune.pipeline.schedule import NUM_STEPS
from autotune.search.contender import Contender
from autotune.search.leaderboard import Leaderboard
from autotune.search.phases import confirm, train
from autotune.search.view import View
from autotune.space import portfolio
from autotune.space.bounds import Length

_MAX_LENGTH_RATIO = 1.5
_UNUSED_BUDGET_SHARE = 0.1
_INPUT_WAIT_SHARE = 0.2
# On a CPU, decoding competes with the model for cores, so steps show no wait. Decoding and
# augmenting a 12-megapixel photo took a core 0.07 to 0.47 s, on two machines.
_DECODING_SECONDS_PER_PIXEL = 10e-9
_DECODING_SHARE = 0.4
# `autotune shrink` keeps 4 times the model's pixels, so it is advised only above this multiple.
_OVERSIZE = 6


def warnings(board: Leaderboard, winner: Contender) -> Iterator[Finding]:
    view, best = board.view, winner.candidate
    groups = _untested(board, winner), _config_risks(view, winner), _slow_input(view, best)
    return (Finding(Severity.WARNING, message) for messages in groups for message in messages)


def on_time_left(board: Leaderboard, winner: Contender) -> Iterator[Finding]:
    """Yield a note that says why the search ended early, if it left much of its budget unused."""
    snapshot = board.view.snapshot
    if board.budget.seconds_left < _UNUSED_BUDGET_SHARE * snapshot.budget_seconds:
        return
    probe_seconds = board.budget.seconds_for_probes(winner.candidate)
    why = "that is too short for another probe and a confirmation. Add time with --resume --budget"
    if train.keeps_crashing(board.view):
        why = "its last trials all crashed or hung. See the logs in the run's folder"
    elif board.view.problem.objective is Objective.THROUGHPUT:
        why = "it has timed every promising batch size that the time allowed"
    elif winner.finished and probe_seconds > winner.overhead_seconds:
        why = "it had no more candidates to try in that time"
    left = format_duration(snapshot.budget_seconds - snapshot.elapsed_seconds)
    yield Finding(Severity.NOTE, f"the search ended with {left} left, as {why}")


def _untested(board: Leaderboard, winner: Contender) -> Iterator[str]:
    view = board.view
    if older := sum(bool(trial.score) and trial.first_step is None for trial in view.trials):
        yield f"the scores of {counted(older, 'trial')} from an earlier version of autotune are not compared, as those probes had another schedule"
    tests = [trial.measured for trial in winner.trials if trial.stage is Stage.STRESS_TEST]
    warmup = view.emitter.warmup_steps(winner.candidate, winner.length)
    if tests and tests[-1].outcome is Outcome.DIVERGED:
        yield f"the learning rate that you asked for may diverge: in a short test at its peak, {tests[-1].reason}"
    elif winner.step < warmup and not any(test.ok for test in tests):
        yield f"there was no time to train past the warm-up of {warmup:,} steps, so the peak learning rate has not been tested"
    if view.latency.is_untested(winner.candidate):
        yield "there was no time to measure this config's latency, so it may break your --max-latency"
    trained = [contender.candidate for contender in board.contenders if contender.trials]
    for knob in view.space.searched if view.problem.objective is Objective.ACCURACY else ():
        if knob.named and len({candidate.get(knob.name) for candidate in trained}) < 2:
            yield f"no other value of {knob.name} was tried, for lack of time or memory"
    problem = view.problem
    if problem.only_measured and portfolio.applies_to(problem) and winner.length.as_written:
        first = next(view.portfolio_candidates())
        yield f"--only-measured has left out the settings that did best on other data: {first}"


def _config_risks(view: View, winner: Contender) -> Iterator[str]:
    best, reader, space = winner.candidate, view.setup.reader, view.space
    data, shape = reader.data, best.shape
    if best.batch_size < view.problem.min_batch_size:
        yield BATCH_OF_ONE
    if not space.knobs["resolution"].competes(best.resolution):
        tiny = data.tiny_boxes(view.problem.framing.image_pixels(shape.size))
        yield f"at {shape.resolution}, {tiny:,} of {data.boxes:,} boxes are tiny and hard to detect. {_resolution_advice(view, best)}"
    shuffle_size = best.buffers.shuffle_buffer_size
    was_reduced = shuffle_size < space.user.buffers.shuffle_buffer_size
    if was_reduced and reader.shuffles_poorly(best.buffers):
        yield f"a shuffle buffer of {shuffle_size} records barely shuffles the data. Write the records in random order, or make them smaller with `autotune shrink`"
    if inherited := max((trial.measured.inherited_steps or 0 for trial in view.trials), default=0):
        yield f'with fine_tune_checkpoint_type "full", the Object Detection API restores the checkpoint\'s step count, so the schedule starts at step {inherited:,} instead of 0. Add that many steps to the schedule, or use "detection"'
    users_images = view.problem.config.get(NUM_STEPS) * space.user.batch_size
    longer = winner.length.steps * best.batch_size / (users_images or 1)
    keeps_images = view.state.is_fastest and view.state.users_batch_fits
    if keeps_images and view.problem.length == Length() and longer > _MAX_LENGTH_RATIO:
        yield f"num_steps was rounded up to the next checkpoint, so this config trains on {longer:.1f} times as many images as yours. Limit --batch-size to keep it shorter"
    if (attempt := confirm.last_attempt(winner)) and (measured := attempt.measured).ok:
        if measured.projected_bytes:
            yield f"{measured.reason}. That fits, but a longer training may not"
        if measured.evaluation_failure:
            yield f"the Object Detection API's evaluation of this config failed ({measured.evaluation_failure})"


def _resolution_advice(view: View, best: Candidate) -> str:
    """Blame memory only if the user's resolution is predicted not to fit at this batch size."""
    memory, higher = view.memory, view.space.start.shape.at_batch(best.batch_size)
    buffers = memory.levels(higher)[-1]
    if memory.load(higher, buffers) > 1 or memory.known_too_large(higher, buffers):
        return "More memory would allow a higher resolution"
    if view.latency.is_too_slow(best.with_shape(higher)):
        return "A higher --max-latency would allow a higher resolution"
    return "Use --resolution to ask for a higher one"


def _slow_input(view: View, best: Candidate) -> Iterator[str]:
    reader, shape = view.setup.reader, best.shape
    data = reader.data
    waits = [
        t.measured.input_wait_share
        for t in view.trials
        if t.alone and t.candidate.shape == shape and t.measured.input_wait_share
    ]
    waited = statistics.median(waits) if waits else 0.0
    speed = view.time.images_per_second(shape) or 0.0
    decoding = speed * data.mean_pixels * _DECODING_SECONDS_PER_PIXEL / reader.cores
    oversize = data.mean_pixels / reader.framing.tensor(shape).pixels
    shrinkable = oversize > _OVERSIZE
    if waited > _INPUT_WAIT_SHARE:
        symptom = f"the input pipeline is the bottleneck: training steps waited {waited:.0%} of their time for data"
    elif shrinkable and decoding > _DECODING_SHARE:
        symptom = "the input pipeline is the bottleneck: decoding images takes much of the CPU time"
    elif shrinkable and best.buffers != view.space.user.buffers:
        symptom = "the input buffers had to be made smaller to fit in memory"
    else:
        return
    cure = "More cores or lighter augmentation would speed it up"
    if shrinkable:
        size = data.mean_record_bytes
        record_size = f" and {format_size(size)} each" if size > MIB else ""
        cure = f"The stored images have {oversize:.0f} times the pixels that the model sees{record_size}, so `autotune shrink` would help"
    yield f"{symptom}. {cure}"
