"""Reads a few settings from the config in a model folder.

`explain` must work where the Object Detection API is not installed, so the config is parsed without
the API's protobuf schema. A setting that the file leaves at its default is therefore not known.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from autotune.core.errors import InputError
from autotune.pipeline import encoding, syntax

_PEAK_LEARNING_RATES = ("learning_rate_base", "initial_learning_rate", "learning_rate")


@dataclass(frozen=True)
class ModelConfig:
    """Holds a config's text, and its values by their dotted paths. Both are empty without a config."""

    text: str
    values: dict[str, str]

    def number(self, *names: str) -> float:
        """Return the highest value whose path ends in one of these names, or 0 if there is none."""
        numbers = [0.0]
        for path, value in self.values.items():
            if any(f".{path}".endswith(f".{name}") for name in names):
                with contextlib.suppress(ValueError):
                    numbers.append(float(value.removesuffix("f")))
        return max(number for number in numbers if number < float("inf"))

    @property
    def optimizer(self) -> str:
        """The optimizer's name ("rmsprop", "momentum" or "adam"), or "" if the config names none."""
        names = (name for path in self.values for name in path.split("."))
        name = next((name for name in names if name.endswith("_optimizer")), "")
        return name.removesuffix("_optimizer").replace("_", "")

    @property
    def settings(self) -> str:
        """A summary such as "ssd_mobilenet_v2_keras, 300x300, batch 4, rmsprop 0.004"."""
        extractors = (v for path, v in self.values.items() if path.endswith("extractor.type"))
        height = self.number("fixed_shape_resizer.height", "min_dimension")
        width = self.number("fixed_shape_resizer.width", "max_dimension")
        batch_size = self.number("train_config.batch_size")
        learning_rate = self.number(*_PEAK_LEARNING_RATES)
        facts = [
            next(extractors, "").strip("\"'"),
            f"{height:g}x{width:g}" if height and width else "",
            f"batch {batch_size:g}" if batch_size else "",
            f"{self.optimizer} {learning_rate:g}" if learning_rate else self.optimizer,
        ]
        return ", ".join(filter(None, facts))


def config_in(folder: Path) -> ModelConfig:
    """Read the folder's pipeline.config or only *.config file. On failure, return an empty config."""
    found = list(folder.glob("[!.]*.config"))  # This skips the hidden ._ files that macOS adds.
    path = found[0] if len(found) == 1 else folder / "pipeline.config"
    try:
        text = encoding.read_text(path, encoding.MAX_CONFIG_BYTES).text
    except InputError:
        return ModelConfig("", {})
    return ModelConfig(text, dict(_values(syntax.parse(text).root, "")))


def _values(block: syntax.Block, prefix: str) -> Iterator[tuple[str, str]]:
    for field in block.fields:
        for value in field.values:
            if isinstance(value, syntax.Block):
                # The entries of a manual schedule need distinct paths, or only the last is kept.
                name = f"schedule{value.start}" if field.name == "schedule" else field.name
                yield from _values(value, f"{prefix}{name}.")
            else:
                yield prefix + field.name, value.tokens[0].text
