"""Declares each search option once, for its flag, its study-file key and its Python keyword."""

# ruff: noqa: RUF009 (`_option` and `_switch` return dataclass fields)

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal

from autotune.core.candidate import Optimizer
from autotune.core.result import Objective
from autotune.core.spelling import Origin
from autotune.core.units import Share
from autotune.options import values
from autotune.options.keywords import MemoryOptions, PathLike, SourceOptions
from autotune.space.bounds import Bounds, Length

if TYPE_CHECKING:
    from autotune.store.database import Address

LIMITS, SPACE = "limits", "space"  # the tables of a study file

_MAX_SEED = 2**31 - 2
_MAX_WORKERS = 256


@dataclass(frozen=True)
class Option:
    """Describes one option. It has a flag only if it has `help`.

    `read` parses a value or raises ValueError. `table` is the option's table in a study file. A
    `metavar` of the form `[a|b]` lists the choices.
    """

    read: Callable[[object], Any]
    metavar: str = ""
    help: str = ""
    table: str | None = None

    @property
    def is_path(self) -> bool:
        return self.metavar in ("PATH", "DIR", "PREFIX")


def _option(*declaration: Any, default: object = None) -> Any:
    return field(default=default, metadata={Option: Option(*declaration)})


def _switch(help: str, table: str | None = None) -> Any:
    return _option(values.switch, "", help, table, default=False)


@dataclass(frozen=True)
class Settings:
    """Holds the parsed options of a command. Durations are in seconds, and sizes in bytes.

    `written` has the unparsed values, for merging, saving and showing as a command. Each name given
    to `--knob` is a key of its own in `written`. `origins` says where each value was typed, for
    error messages. `bounds` holds the options that narrow the search space.
    """

    written: Mapping[str, Any]
    origins: Mapping[str, Origin]
    bounds: Bounds

    pipeline: str | None = _option(values.path, "PATH")
    name: str | None = _option(values.folder_name)
    budget: float = _option(
        values.duration,
        "DURATION",
        "How long the whole search may take. [default: 20m]",
        default=1200.0,
    )
    objective: Objective = _option(
        values.one_of(*Objective),
        "[accuracy|throughput]",
        "Look for the most accurate config, or for the fastest one that keeps your resolution and augmentations. [default: accuracy]",
        default=Objective.ACCURACY,
    )
    only_measured: bool = _switch(
        "Make only the changes whose benefit this search has measured. Changes based on rules of thumb are reported as warnings instead."
    )
    max_latency: float | None = _option(
        values.duration,
        "DURATION",
        "Accept only configs whose inference takes at most this long per image, such as 50ms, on one CPU thread of this machine.",
    )
    train_steps: int | None = _option(values.whole(1), "N", "Make the tuned config train N steps.")
    train_time: float | None = _option(
        values.duration,
        "DURATION",
        "Choose num_steps so that training the tuned config takes at most this long on this machine, not counting start-up and evaluation.",
    )
    keep_paths: bool = _switch("Keep the config's paths as written, and do not make them absolute.")
    seed: int = _option(
        values.whole(0, _MAX_SEED), "N", "The random seed of the search. [default: 0]", default=0
    )
    history: str | None = _option(
        values.path,
        "DIR",
        "A folder of earlier searches. This search starts from their best configs, and its winner is saved there after passing a test in the Object Detection API's own loop. [default: with --study, results/ plus the study's name]",
    )
    storage: "Address | None" = _option(
        values.address, "URL", "Share the search with other machines, via this PostgreSQL database."
    )
    host_memory: int | Share | None = _option(
        values.size, "SIZE", "The most RAM to use, such as 6GiB or 80%. [default: all free]", LIMITS
    )
    gpu_memory: int | Share | None = _option(
        values.size, "SIZE", "The most memory to use on each GPU. [default: all free]", LIMITS
    )
    cpu: bool = _switch("Run on the CPU, even if there is a GPU.", LIMITS)
    workers: int | None = _option(
        values.whole(1, _MAX_WORKERS),
        "N",
        "Run at most N short trainings at once. [default: as many as fit in memory, as long as each one speeds up the search]",
        LIMITS,
    )
    python: str | None = _option(
        values.text,
        "PATH",
        "A Python interpreter that has the Object Detection API. [default: the active environment's if it has the API, or else autotune downloads its own copy of the API]",
    )
    train_records: tuple[str, ...] = _option(
        values.texts,
        "PATH",
        "Train on these records, not the config's. Give a pattern, or repeat the flag.",
        default=(),
    )
    eval_records: tuple[str, ...] = _option(
        values.texts, "PATH", "Use these validation records, not the config's.", default=()
    )
    label_map: str | None = _option(
        values.text, "PATH", "Use this label map, and set num_classes to match it."
    )
    checkpoint: str | None = _option(values.text, "PREFIX", "Fine-tune from this checkpoint.")
    no_checkpoint: bool = _switch("Ignore the config's checkpoint, and train from scratch.")

    @property
    def length(self) -> Length:
        return Length(self.train_steps, self.train_time)


# These options end up in `Settings.bounds`. The first six are short for `--knob NAME=VALUES`.
BOUND_OPTIONS = {
    "batch_size": Option(
        values.positive_integers, "N|A,B|LOW:HIGH", "The batch sizes to try.", SPACE
    ),
    "resolution": Option(
        values.resolution,
        "H|HxW|A,B|LOW:HIGH",
        "The input heights to try. The width keeps its ratio to the height, unless you give HxW.",
        SPACE,
    ),
    "learning_rate": Option(
        values.positive_numbers, "X|A,B|LOW:HIGH", "The peak learning rates to try.", SPACE
    ),
    "epsilon": Option(
        values.positive_numbers, "X|A,B|LOW:HIGH", "The RMSProp or Adam epsilons to try.", SPACE
    ),
    "optimizer": Option(
        values.some_of(*sorted(Optimizer)),
        "[adam|momentum|rmsprop]",
        "The optimizers to try, as A or A,B. [default: the config's, unless another is better]",
        SPACE,
    ),
    "augmentations": Option(
        values.name_sets,
        "NAMES",
        "Use exactly these augmentations: names joined by commas, `none`, or `keep` for the config's.",
        SPACE,
    ),
    "allow_augmentations": Option(values.names, "NAMES", "Try only these augmentations.", SPACE),
    "augmentation_sets": Option(values.named_sets),
    "keep_schedule": Option(
        values.switch,
        help="Keep the config's kind of learning-rate schedule, and do not lengthen the training.",
        table=SPACE,
    ),
    "knob": Option(
        values.assignments,
        "NAME=V|A,B|LOW:HIGH",
        "The values to try for any other tunable setting, as in anchor_scale=2,3, or for a config field given by its dotted path. Repeatable.",
    ),
}

OPTIONS: dict[str, Option] = {
    **{entry.name: entry.metadata[Option] for entry in fields(Settings) if entry.metadata},
    **BOUND_OPTIONS,
}


class Options(SourceOptions, MemoryOptions, total=False):
    """Types the keyword arguments of `autotune.tune`, which are also the keys of a study file.

    For a numeric setting such as `batch_size`, `8` holds it constant, `(8, 32)` or `"8:32"` is a
    range, and `"8,32"` or a list of three or more gives the values to try.
    """

    name: str
    budget: str
    objective: Literal["accuracy", "throughput"]
    only_measured: bool
    max_latency: str
    train_steps: int
    train_time: str
    keep_paths: bool
    seed: int
    history: PathLike
    storage: str
    workers: int
    batch_size: int | Sequence[int] | str
    resolution: int | Sequence[int] | str
    learning_rate: float | Sequence[float] | str
    epsilon: float | Sequence[float] | str
    optimizer: str | Sequence[str]
    augmentations: str | Sequence[str] | Sequence[Sequence[str]]
    allow_augmentations: str | Sequence[str]
    augmentation_sets: Mapping[str, Sequence[str]]
    keep_schedule: bool
    knob: Mapping[str, object] | str | Sequence[str]
