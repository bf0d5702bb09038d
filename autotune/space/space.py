"""Defines `Space`, which combines all the knobs of one tuning problem."""

from collections.abc import Hashable, Iterator

from autotune.core.candidate import Candidate, Shape
from autotune.pipeline import fields
from autotune.space import knobs
from autotune.space.field_knob import FieldKnob
from autotune.space.knob import Move
from autotune.space.problem import Problem


class Space:
    """Holds the knobs, and the candidates that a search begins with.

    `user` is the user's config, `within_bounds` is that config changed to obey the bounds, and
    `corrected` also has the corrections of `Knob.by_rule`. `moves` are the changes from `user` to
    `start`, the first candidate. `start` is `corrected`, or `within_bounds` under --only-measured,
    where a correction must first win a trial.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.knobs = {kind.name: kind(problem) for kind in knobs.kinds()}
        built_in = list(self.knobs.values())
        for bound in problem.bounds.knobs:
            if fields.is_path(bound.name):
                field = FieldKnob(problem, bound, built_in)
                self.knobs[field.name] = field
        self.searched = [knob for knob in self.knobs.values() if knob.searched]
        self.user = Candidate(**{name: knob.configured for name, knob in self.knobs.items()})
        with_rules, without = (list(self._moves(rules)) for rules in (True, False))
        self.corrected, self.within_bounds = with_rules[-1][0], without[-1][0]
        self.moves = without if problem.only_measured else with_rules
        self.start = self.moves[-1][0]
        self.notes = tuple(note for knob in self.knobs.values() for note in knob.notes())

    def _moves(self, with_rules: bool) -> Iterator[Move]:
        candidate = self.user
        for knob in self.knobs.values():
            for step in (knob.by_rule, knob.start) if with_rules else (knob.start,):
                if move := step(candidate):
                    yield move
                    candidate = move[0]

    def completed(self, stored: Candidate) -> Candidate:
        """Return a candidate from an earlier run, with the config's value for each knob it lacks.

        A field that an earlier run tuned is kept even if this run does not tune it, because the
        candidate was trained with that value.
        """
        config = self.problem.config
        kept = {
            name: value
            for name, value in stored.items()
            if name in self.user
            or (fields.is_path(name) and fields.value_of(config, name) != value)
        }
        return self.user.but(**kept)

    def allows(self, candidate: Candidate) -> bool:
        return candidate.keys() <= self.knobs.keys() and all(
            knob.allows(candidate[name]) for name, knob in self.knobs.items()
        )

    def model_key(self, candidate: Candidate) -> Hashable:
        """Return a key that is equal for candidates that can reuse a worker's built model."""
        return tuple(candidate[n] for n, k in self.knobs.items() if k.rebuilds_model)

    def shrinking(self, shape: Shape) -> Iterator[Shape]:
        """Yield `shape` and the smaller shapes, in the order to try them when memory is short."""
        batch, resolution = self.knobs["batch_size"], self.knobs["resolution"]
        batches = [size for size in reversed(batch.domain) if size <= shape.batch_size]
        sizes = [size for size in reversed(resolution.domain) if size.pixels <= shape.pixels]
        # Batch norm cannot learn from single images, so batch size 1 comes after every resolution.
        for competing in (True, False):
            for size in sizes:
                yield from (Shape(b, *size) for b in batches if batch.competes(b) == competing)
