"""What the lines of a failed training's log mean. Probes' outcomes are named by these rules too."""

import re
from dataclasses import dataclass
from enum import IntEnum, StrEnum


class Cause(StrEnum):
    HOST_OOM = "host_oom"
    GPU_OOM = "gpu_oom"
    DIVERGED = "diverged"
    BAD_DATA = "bad_data"
    BAD_CONFIG = "bad_config"
    BAD_CHECKPOINT = "bad_checkpoint"
    UNKNOWN = "unknown"


class Weight(IntEnum):
    """A heavier sign outranks a lighter one, wherever in the log each stands."""

    HINT = 1  # often means this
    SYMPTOM = 2  # what ended the run, though something else may lie behind it
    PROOF = 3


@dataclass(frozen=True)
class Rule:
    cause: Cause
    weight: Weight
    pattern: re.Pattern[str]
    meaning: str


def _rules(cause: Cause, *rows: tuple[Weight, str, str]) -> list[Rule]:
    return [Rule(cause, weight, re.compile(pattern), meaning) for weight, pattern, meaning in rows]


# Lines that look alarming, and that healthy runs print too.
HARMLESS = re.compile(
    r"not a failure|with freed_by_count|exceeds \d+% of (free )?system memory|Garbage collection: deallocate"
    r"|failed to allocate [\d.]+[KMG]i?B? .*from device: CUDA_ERROR_OUT_OF_MEMORY"
    r"|Could not load dynamic library|Unresolved object in checkpoint"
    r"|Value in checkpoint could not be found|A checkpoint was restored \(e\.g\."
    r"|Detecting that an object or model|authentication bearer token"
    r"|Hint: If you want to see a list of allocated tensors"
)

_KILLED = "The process was killed with SIGKILL, which is nearly always for lack of host memory."

# The first rule that matches a line claims it.
RULES = [
    *_rules(
        Cause.HOST_OOM,
        (
            Weight.PROOF,
            r"(?i)out of memory: kill|oom[-_]kill|OOMKilled|oom_reaper|exceeded (job )?memory limit|replica \w+ \d+ ran out[- ]of[- ]memory|using all available RAM|TERM_MEMLIMIT",
            "The system killed the process for lack of host memory.",
        ),
        (
            Weight.PROOF,
            r"(?i)(could not allocate|failed to alloc\w*) .{0,40}(pinned host memory|on host)|Allocator \((mkl)?cpu\)|Allocator \((gpu|cuda)_host_bfc\)|device:CPU:\d+ by allocator|by allocator ((mkl)?cpu|(gpu|cuda)_host_bfc)|std::bad_alloc|(?<!OutOf)MemoryError|Cannot allocate memory",
            "An allocation in host memory failed.",
        ),
        (
            Weight.SYMPTOM,
            r"(^|[\s:\]])Killed(: 9)?\s*$|\d+ Killed\s|\bkilled {2,}\S|SIGKILL|(?i:signal:? (9\b|killed))",
            _KILLED,
        ),
        (
            Weight.SYMPTOM,
            r"(?i)(exit|return.?code|status)[a-z_ -]{0,30}[ :=(]+(-9|137|247)\b",
            _KILLED,
        ),
        (
            Weight.HINT,
            r"^\^C$",
            "The log ends in ^C. Unless you pressed it, that is how Colab stops a process for lack of host memory.",
        ),
        (
            Weight.HINT,
            r"(?i)grpc_status\W{1,4}14\b|Unavailable(Error)?\b.{0,200}(EOF|Connection reset by peer|Socket closed|OS Error|Endpoint read failed)|\"(EOF|Connection reset by peer)\"|status\W{1,4}14\b",
            "The connection to another replica broke (gRPC status 14). Most likely that replica was killed for lack of host memory; its own log would show it.",
        ),
    ),
    *_rules(
        Cause.GPU_OOM,
        (
            Weight.PROOF,
            r"device:GPU:\d+ by allocator|by allocator GPU_|Allocator \(GPU_\w+\) ran out of memory|CUDA_ERROR_OUT_OF_MEMORY|(?i:cuda.{0,80}out of memory)",
            "The GPU ran out of memory.",
        ),
        (
            Weight.SYMPTOM,
            r"OOM when allocating|ResourceExhaustedError(?!.*(open files|No space))|failed to allocate memory",
            "A tensor could not be allocated, most likely on the GPU.",
        ),
        (
            Weight.HINT,
            r"CUDNN_STATUS_ALLOC_FAILED|CUBLAS_STATUS_ALLOC_FAILED|Failed to get convolution algorithm|Dst tensor is not initialized",
            "CUDA could not start an operation. That means too little GPU memory, perhaps held by another process, or else a broken CUDA install.",
        ),
    ),
    *_rules(
        Cause.DIVERGED,
        (
            Weight.PROOF,
            r"(?i)NanLossDuringTraining|Model diverged|LossTensor is inf or nan|NaN loss during|Nan in summary histogram|Tensor had (NaN|Inf) values",
            "The loss became NaN or infinite.",
        ),
    ),
    *_rules(
        Cause.BAD_CHECKPOINT,
        (
            Weight.PROOF,
            r"Checkpoint version should be V2",
            "The config does not say `fine_tune_checkpoint_version: V2`.",
        ),
        (
            Weight.PROOF,
            r"expected to be an object-based checkpoint",
            "A TF1 checkpoint was given to the TF2 trainer.",
        ),
        (
            Weight.PROOF,
            r"Unsuccessful TensorSliceReader|Unable to open table file|not an sstable|not a valid checkpoint|Couldn't find 'checkpoint' file|(NotFoundError|DataLossError).*(ckpt|checkpoint)",
            "The checkpoint is missing or cannot be opened. fine_tune_checkpoint takes a prefix such as ckpt-0, without .index or .data.",
        ),
        (
            Weight.PROOF,
            r"not bound to checkpointed values|Nothing except the root object matched|No checkpoint specified|not found in checkpoint|Restoring from checkpoint failed|Assign requires shapes of both|incompatible tensor with shape.*restore|No variables to save|(Not supported|Unknown) fine_tune_checkpoint_type|Checkpoint type \S+ not supported",
            'The checkpoint does not match the model. The usual cure is `fine_tune_checkpoint_type: "detection"`; a model folder left from another config does this too.',
        ),
        (
            Weight.PROOF,
            r"Checkpoint dir .* and model_dir .* cannot be same",
            "The model folder is the checkpoint's own folder.",
        ),
    ),
    *_rules(
        Cause.BAD_DATA,
        (
            Weight.PROOF,
            r"(corrupted|truncated) record at|DataLossError",
            "A record file is corrupt, cut off or not a TFRecord file.",
        ),
        (
            Weight.PROOF,
            r"Invalid (JPEG|PNG|GIF) (data|header)|Unknown image file format|Unable to decode bytes as|jpeg::Uncompress failed|Input is empty\.|Expected image \(JPEG|Number of channels inherent",
            "A record's image cannot be decoded.",
        ),
        (
            Weight.PROOF,
            r"maximum box coordinate value is larger|All bounding box coordinates must be in",
            "A box lies outside its image, or is in pixels.",
        ),
        (
            Weight.PROOF,
            r"Data types don't match|Could not parse example|Number of \w+ values != expected|Feature: image/\S+ .*is required",
            "A record's features are not of the kind that the trainer reads.",
        ),
        (
            Weight.PROOF,
            r"Label map id 0 is reserved|Label map ids should be|StringIntLabelMap",
            "The label map is not valid.",
        ),
        (
            Weight.SYMPTOM,
            r"assertion failed: \[\[-?[\d.]|Invalid box data",
            "An assertion on a record's boxes failed: most likely a box is inverted.",
        ),
        (
            Weight.HINT,
            r"indices\[\d+\] = \d+ is not in \[0, \d+\)|ConcatOp : Dimension",
            "A record's lists of boxes and classes may differ in length.",
        ),
    ),
    *_rules(
        Cause.BAD_CONFIG,
        (Weight.PROOF, r"ParseError|has no field named", "The config does not parse."),
        (
            Weight.PROOF,
            r"PATH_TO_BE_CONFIGURED.*(No such file|cannot find)|Did not find any input files|At least one input path|(NewRandomAccessFile|FindFirstFile) failed|NotFoundError.*No such file",
            "A path in the config leads nowhere.",
        ),
        (
            Weight.PROOF,
            r"is not supported.{0,40}model_builder|Unknown (ssd |Faster R-CNN )?feature_extractor|Unknown meta architecture",
            "The trainer lacks this feature extractor. TF1 and TF2 each have their own.",
        ),
        (
            Weight.PROOF,
            r"must be larger or equal to warmup|First step cannot be zero|boundaries must be strictly|Empty learning rate schedule|(Optimizer|Learning_rate) \w+ not supported",
            "The optimizer or its schedule is not valid.",
        ),
        (
            Weight.PROOF,
            r"load_all_detection_checkpoint_vars unsupported|Unknown preprocessing step|override_base_feature_extractor_hyperparams|Invalid image resizer option|image size must at least be",
            "The library refuses a setting of the config.",
        ),
        (
            Weight.PROOF,
            r"Cannot (batch tensors with different shapes|add tensor to the batch)",
            "Images of different shapes cannot be batched: the resizer must pad, or the batch be 1.",
        ),
        (
            Weight.HINT,
            r"Dimensions must be equal|Incompatible shapes",
            "Shapes in the model do not agree. An input size that the feature pyramid cannot halve does this.",
        ),
    ),
]

_CHECK = "Run `autotune check pipeline.config`, which names the {} and the cure."
ADVICE = {
    Cause.HOST_OOM: "Run `autotune search pipeline.config` on that machine: it sizes the reader's buffers, the batch and the resolution to the memory. If the images are large, run `autotune shrink` first.",
    Cause.GPU_OOM: "See with nvidia-smi that nothing else holds the card, then run `autotune search pipeline.config`: it finds a batch and a resolution that fit.",
    Cause.DIVERGED: "Run `autotune check pipeline.config`, since bad boxes and labels do this too. If it finds nothing, `autotune search pipeline.config` finds a stable learning rate.",
    Cause.BAD_DATA: _CHECK.format("record"),
    Cause.BAD_CONFIG: _CHECK.format("line"),
    Cause.BAD_CHECKPOINT: _CHECK.format("fault"),
    Cause.UNKNOWN: "Run `autotune check pipeline.config`. If the log just stops, look for a kill with `dmesg -T | autotune explain -`.",
}
