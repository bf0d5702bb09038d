"""Loads the rules that say what a line of a training's log means. They are data, in log_signs/."""

import functools
import re
import tomllib
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from importlib import resources


class Cause(StrEnum):
    """Names the kinds of failure. The values are those of `cause` in the JSON output."""

    HOST_OOM = "host_oom"
    GPU_OOM = "gpu_oom"
    DIVERGED = "diverged"
    BAD_DATA = "bad_data"
    BAD_CONFIG = "bad_config"
    BAD_CHECKPOINT = "bad_checkpoint"
    ENVIRONMENT = "environment"
    NOT_LEARNING = "not_learning"
    UNKNOWN = "unknown"


class Weight(IntEnum):
    """Ranks the rules. The match with the highest weight wins, wherever it is in the log."""

    STALL = 0  # Healthy runs print the line too, so it counts only if the run got no further.
    HINT = 1  # The line often has this cause.
    SYMPTOM = 2  # The line shows what ended the run, though something else may lie behind it.
    PROOF = 3  # The line states the cause.


@dataclass(frozen=True, eq=False)
class Rule:
    """Maps one kind of log line to a cause. In log_signs/, a rule is a table such as [[proof]]."""

    cause: Cause
    weight: Weight
    pattern: str  # a regular expression for one line; see `line_pattern`
    meaning: str  # the text shown to the user; {name} stands for the pattern's group `name`
    example: str  # a log that the rule must explain, which the tests check
    fix: str  # advice, in which {key} is an entry of _SHARED_FIXES; by default, from DEFAULT_FIXES
    under: str = ""  # a pattern that some frame of the traceback must match
    within: str = ""  # a pattern that the innermost frame must match
    after: str = ""  # a pattern that must match an earlier line, which some rule also matched
    on_cpu: bool = False  # The line shows a fallback to the CPU. It counts even if steps follow.
    at_any_step: bool = False  # If true, a STALL rule counts even after the first step.
    colab_only: bool = False  # Outside Colab, the line means that the user stopped the run.


# What a launcher puts before every line: `name | ` (Docker Compose), `[pod/name] ` (kubectl), a time
# or number (kubectl, Kaggle, srun), syslog's header, or columns that end in tabs (Vertex AI).
_PREFIX = r"(?:[\w.-]+ +\| |\[[^][]*\] |\d[\d.:,+TZs-]* |\w+ +\d+ [\d:]+ \S+ \S+: |[^\t]+\t+)++"


def line_pattern(pattern: str) -> re.Pattern[str]:
    """Compile a pattern for a line of a log, in which ^ also matches after a launcher's prefix."""
    return re.compile(re.sub(r"(?<![\[\\])\^", lambda _: f"^(?:{_PREFIX})?", pattern))


# These lines look alarming, but healthy runs print them too. Digits can be matched only with \d.
HARMLESS = line_pattern(
    r"not a failure|with freed_by_count|Garbage collection: deallocate"
    r"|failed to allocate [\d.]+[KMG]i?B? .*from device: CUDA_ERROR_OUT_OF_MEMORY"
    r"|Could not load dynamic library (?!'\S*cu(dnn|blas|solver|sparse|fft|rand))"
    r"|(Unresolved object in checkpoint|Value in checkpoint could not be found)(?!.*\(root\)\.optimizer)"
    r"|A checkpoint was restored \(e\.g\."
    r"|Detecting that an object or model|authentication bearer token"
    r"|Hint: If you want to see a list of allocated tensors"
    r"|\b(User|Future|Deprecation|Runtime)Warning: |^caused by: \[|Local rendezvous is aborting"
    r"|could not be transformed and will be|AutoGraph could not transform|^Cause: "
    r"|Encountered .* exception\.$|Unable to register cu\w+ factory"
)

_SHARED_FIXES = {
    "check": "`autotune check pipeline.config` finds the line or record.",
    "built_in": "Or train with `autotune train`, whose built-in trainer needs no such environment.",
    # These are the tested build configurations in TensorFlow's install guide.
    "cuda": "These versions of TensorFlow, CUDA and cuDNN work together: 1.15 and 2.0, 10.0 and 7.4; 2.1 to 2.3, 10.1 and 7.6; 2.4, 11.0 and 8.0; 2.5 to 2.11, 11.2 and 8.1; 2.12 and 2.13, 11.8 and 8.6; 2.14, 11.8 and 8.7; 2.15, 12.2 and 8.9; 2.16 and 2.17, 12.3 and 8.9; 2.18 to 2.21, 12.5 and 9.3; 2.22, 12.5 and 9.10. On Windows, 2.10 is the last that uses a GPU.",
    "versions": "The Object Detection API runs on TensorFlow 2.10.1 with Python 3.10, protobuf 3.19 and NumPy below 2, and on TensorFlow 1.15.5 with Python 3.7. keras and tf-models-official must have TensorFlow's version.",
    "growth": "Set TF_FORCE_GPU_ALLOW_GROWTH=true, so that memory growth leaves room for cuDNN and cuBLAS. Check with nvidia-smi that nothing else holds the GPU. `autotune estimate pipeline.config` says whether the GPU is large enough.",
    "libdevice": "Set XLA_FLAGS=--xla_gpu_cuda_data_dir=FOLDER, where FOLDER holds nvvm/libdevice: usually /usr/local/cuda, or a conda environment with cuda-nvcc.",
}

_CHECK = "Run `autotune check pipeline.config`, which names the {} and the fix."
DEFAULT_FIXES = {
    Cause.HOST_OOM: "Run `autotune search pipeline.config` on that machine: it sizes the reader's buffers, the batch and the resolution to the memory. If the images are large, run `autotune shrink` first. `autotune estimate pipeline.config` says how much memory the config needs as it is.",
    Cause.GPU_OOM: "Check with nvidia-smi that nothing else holds the GPU, then run `autotune search pipeline.config`: it finds a batch and a resolution that fit. `autotune estimate pipeline.config` says which GPU is large enough for the unchanged config.",
    Cause.DIVERGED: "Run `autotune check pipeline.config`, since bad boxes and labels can also make a training diverge. If it finds nothing, `autotune search pipeline.config` finds a stable learning rate.",
    Cause.BAD_DATA: _CHECK.format("record"),
    Cause.BAD_CONFIG: _CHECK.format("line"),
    Cause.BAD_CHECKPOINT: _CHECK.format("problem"),
    Cause.ENVIRONMENT: f"{_SHARED_FIXES['versions']} {_SHARED_FIXES['built_in']}",
    Cause.NOT_LEARNING: "Run `autotune check pipeline.config`, which looks at the labels, the boxes and the schedule. If it finds nothing, `autotune search pipeline.config` finds settings that learn.",
    Cause.UNKNOWN: "Run `autotune check pipeline.config`. If the log just stops, check whether the kernel killed the process, with `dmesg -T | autotune explain -`.",
}


@functools.cache
def rules() -> tuple[Rule, ...]:
    """Load the rules. A line that matches several rules of equal rank goes to the first."""
    folder, loaded = resources.files("autotune.diagnosis") / "log_signs", []
    for name in ("memory", "environment", "inputs"):
        for weight, entries in tomllib.loads((folder / f"{name}.toml").read_text("utf-8")).items():
            for entry in entries:
                cause = Cause(entry.pop("cause"))
                fix = entry.pop("fix", "").format_map(_SHARED_FIXES) or DEFAULT_FIXES[cause]
                loaded.append(Rule(cause, Weight[weight.upper()], fix=fix, **entry))
    return tuple(loaded)
