"""Present the answer of `autotune estimate` as terminal output, a plot and a JSON file."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from autotune.core.files import replacing, write_text
from autotune.core.limits import HEADROOM
from autotune.core.units import GIB, format_size
from autotune.costs.memory_model import Footprint
from autotune.report import cells, style
from autotune.sizing.needs import GpuCheck, Needs


def method(probes: Sequence[Footprint], checks: Sequence[GpuCheck]) -> str:
    """Say what was measured, and how the answer follows from it."""
    shapes = ", ".join(str(probe.shape) for probe in probes)
    text = f"Your model's training step was measured on the CPU, using TensorFlow's GPU memory allocator, with these shapes: {shapes}. Its peak was extrapolated to your batch size and resolution, and the input reader's memory was calculated from the sizes of your records."
    for check in checks:
        text += f" On the {check.card}, the tensors of batch {check.batch_size} were predicted to take {format_size(check.projected_bytes)}, and"
        if check.allocator_bytes:
            ratio = check.allocator_bytes / check.projected_bytes
            return f"{text} took {format_size(check.allocator_bytes)}. The GPU figures are scaled by that ratio, {ratio:.2f}."
        text += " did not fit."
    return f"{text} The GPU figures have not been checked on a GPU."


def lines(needs: Needs) -> Iterator[str]:
    """Yield the text that `autotune estimate` prints."""
    size = format_size
    yield f"Training with {needs.shape} needs an estimated {size(needs.gpu_bytes)} of GPU memory (between {size(needs.gpu_bytes_low)} and {size(needs.gpu_bytes_high)}), or {size(needs.host_bytes)} of host memory without a GPU. All figures below are estimates too."
    yield ""
    yield f"Without a GPU, the tensors take {size(needs.allocator_bytes)} of that host memory, TensorFlow and its graphs {size(needs.program_bytes)}, and the input reader {size(needs.reader_bytes)}."
    for saving in needs.savings:
        yield f"  Setting {saving.change} would reduce the total to {size(saving.host_bytes)}."
    measured = any(check.host_bytes for check in needs.gpu_checks)
    cuda = "" if measured else ", plus CUDA's libraries, which were not measured"
    yield f"With a GPU, the host needs {size(needs.host_bytes_with_gpu)}{cuda}."
    yield ""
    rows = [
        {
            "GPU": gpu.name,
            "Largest batch": f"{gpu.largest_batch:,}",
            "Your config": f"needs {gpu.change}" if gpu.change else "fits",
        }
        for gpu in needs.cards
    ]
    yield from cells.table_lines(rows)
    yield f"  These batch sizes are for each GPU, and leave {HEADROOM:.0%} of TensorFlow's memory pool free."
    yield ""
    if evaluation := needs.evaluation:
        yield f"Evaluation alone needs {size(evaluation.host_bytes)} of host memory on the CPU, or {size(evaluation.gpu_bytes)} of GPU memory."
        yield f"Training and evaluation at the same time need {size(evaluation.host_bytes_beside)} on the CPU, or {size(evaluation.gpu_bytes_beside)} on one GPU."
        yield "  Training reserves the whole GPU unless you set TF_FORCE_GPU_ALLOW_GROWTH=true. To evaluate on the CPU instead, set CUDA_VISIBLE_DEVICES=-1."
        yield ""
    yield f"Method: {needs.method}"
    if needs.plot:
        yield f"The plot is in {needs.plot}"


def write(needs: Needs, folder: Path) -> Needs:
    """Write estimate.png and estimate.json, and return the answer with the plot's path."""
    needs = dataclasses.replace(needs, plot=str(folder / "estimate.png"))
    with replacing(folder / "estimate.png") as file:
        file.write(style.png(_figure(needs)))
    write_text(folder / "estimate.json", json.dumps(dataclasses.asdict(needs), indent=1) + "\n")
    return needs


def _figure(needs: Needs) -> Figure:
    checked = any(check.allocator_bytes for check in needs.gpu_checks)
    basis = "calibrated on this machine's GPU" if checked else "not checked on a GPU"
    title = f"Which GPUs can train {needs.shape}? (estimates, {basis})"
    figure, (memory, batches) = style.figure_of(title, columns=2, height=4.8)
    for row, gpu in enumerate(needs.cards):
        colour, label = (style.GREY, "too small") if gpu.change else (style.BLUE, "large enough")
        memory.barh(row, gpu.memory_bytes / GIB, color=colour, label=label)
        bar = batches.barh(row, gpu.largest_batch, color=colour)
        background = {"facecolor": "white", "linewidth": 0, "pad": 1}  # hides the dashed line
        batches.bar_label(bar, fmt="{:,.0f}", padding=3, bbox=background)
    low, high = needs.gpu_bytes_low / GIB, needs.gpu_bytes_high / GIB
    memory.axvline(needs.gpu_bytes / GIB, color=style.ORANGE, label="memory needed")
    memory.axvspan(low, high, color=style.ORANGE, alpha=0.3, lw=0, label="low to high estimate")
    batches.axvline(needs.batch_size, color=style.VERMILION, ls="--", label="your batch size")
    memory.set_yticks(range(len(needs.cards)), [gpu.name for gpu in needs.cards])
    memory.set(xlabel="GPU memory (GiB)")
    batches.set(xlabel=f"Largest batch size at {needs.shape.size}", yticks=[], xmargin=0.12)
    return figure
