"""Defines the knob for any config field, such as `model.ssd.loss.localization_weight`."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from autotune.core.errors import InputError
from autotune.core.generation import Generation
from autotune.core.spelling import option_name
from autotune.pipeline import family, fields, paths
from autotune.pipeline.document import Document, FieldPath
from autotune.pipeline.schedule import NUM_STEPS, OPTIMIZER
from autotune.space.bounds import Bound
from autotune.space.knob import Knob
from autotune.space.problem import Problem

_BACKBONE_WIDTHS = ("depth_multiplier", "min_depth")  # a checkpoint loads at only one width


class FieldKnob(Knob):
    """Tunes a field that no built-in knob sets. The knob's name is the field's dotted path."""

    order, is_tried = 95, True

    def __init__(self, problem: Problem, bound: Bound, built_in: Iterable[Knob]) -> None:
        try:
            path, self._kind = fields.find(problem.config, bound.name)
        except fields.NoSuchField as error:
            raise bound.error(str(error)) from None
        self.name = fields.dotted(path)
        if path[:2] == family.AUGMENTATIONS:
            self.rebuilds_model = False
        super().__init__(problem)
        self.bound = bound
        if refusal := self._refusal(path, built_in):
            raise bound.error(refusal)

    def read(self, config: Document, generation: Generation) -> Any:  # type: ignore[override]
        return fields.value_of(config, self.name)

    def write(self, config: Document, value: Any) -> Document:  # type: ignore[override]
        return fields.with_value(config, self.name, value)

    @cached_property
    def domain(self) -> tuple[Any, ...]:
        assert self.bound is not None
        return self.bound.values(self._kind, self.configured)

    def _refusal(self, path: FieldPath, built_in: Iterable[Knob]) -> str | None:
        """Return the reason why this field cannot be tuned, if there is one."""
        if str(path[0]).startswith("eval_"):
            return "this field changes how AP is measured, so trials could not be compared. Set it in the config"
        if path == NUM_STEPS:
            return f"the length of the training is set by {option_name('train_steps')}. Give that instead"
        if path[-1] == "num_classes":
            return f"this follows the label map. Give {option_name('label_map')} instead"
        config, generation = self.problem.config, self.problem.generation
        if (
            path[-1] in _BACKBONE_WIDTHS
            and config.get(paths.CHECKPOINT)
            and self.domain != (self.configured,)
        ):
            return f"your checkpoint would not load into a backbone of another width. Leave this field out, or give {option_name('no_checkpoint')}"
        if fields.find(config, self.name)[0] != path:
            return f"this config has {path[3]} twice, and only the first can be tuned. Give the first one's path"
        if path[:2] == OPTIMIZER and "learning_rate" in path:
            return f"this field belongs to the learning-rate schedule. Give {option_name('learning_rate')} or {option_name('train_steps')}, or set it in the config"
        # A field belongs to a built-in knob if writing the field changes that knob's value. The
        # user may have given only the config's own value, so also write a different one.
        other = () if isinstance(self._kind, tuple) else (self._kind(not self.configured),)
        try:
            edits = [self.write(config, value) for value in (*self.domain, *other)]
        except InputError as error:
            if error.findings[0].file != config.file:
                raise
            return f"a value does not fit this field: {error.findings[0].message}"
        for knob in built_in:
            changes_knob = any(knob.read(edit, generation) != knob.configured for edit in edits)
            if changes_knob or path in knob.also_writes(config):
                fix = "Name that knob instead" if knob.value_type else "Set it in the config"
                return f"this field belongs to the knob `{knob.name}`. {fix}"
        return None
