"""Catches a fine-tuning checkpoint of the wrong model, whose variables TF1 would silently skip."""

from __future__ import annotations

import contextlib
from types import SimpleNamespace
from typing import Any, Iterator
from unittest import mock

from object_detection.utils import variables_helper

# A checkpoint of a shallower backbone holds half of the variables, and is still useful. A
# checkpoint of another model or width matches a few variables by chance.
_MIN_SHARE = 0.25


@contextlib.contextmanager
def counted() -> Iterator[SimpleNamespace]:
    """Patch the checkpoint lookup to store how many variables it finds in the yielded `.variables`.

    The patched lookup raises ValueError if the checkpoint has too few of the model's weights.
    """
    available_in = variables_helper.get_variables_available_in_checkpoint
    restored = SimpleNamespace(variables=None)

    def count(wanted: Any, *args: Any, **kwargs: Any) -> Any:
        available = available_in(wanted, *args, **kwargs)
        restored.variables = len(available)
        # `wanted` includes the optimizer's slot variables, which published checkpoints lack.
        weights = [name for name in wanted if not _is_slot(name, wanted)]
        found = sum(name in available for name in weights)
        if not found or found < _MIN_SHARE * len(weights):
            raise ValueError(
                f"{len(weights) - found} of {len(weights)} variables were not found in checkpoint"
            )
        return available

    with mock.patch.object(variables_helper, "get_variables_available_in_checkpoint", count):
        yield restored


def _is_slot(name: str, names: Any) -> bool:
    return name.rpartition("/")[0] in names
