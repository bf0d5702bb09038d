"""Compare several trainings in a table, a plot and a page."""

from collections.abc import Mapping
from typing import Any

from autotune.core.training import Training
from autotune.report import cells, pages, style, table
from autotune.report.training import draw
from autotune.store.outputs import Outputs

PAGE, PLOT, TABLE = "trainings.html", "trainings.png", "trainings.csv"

_KEYS = (
    *("outcome", "steps", "best_step", "best_ap", "ap", "ap50", "images_per_second"),
    *("peak_host_bytes", "settings"),
)


def write_comparison(
    trainings: Mapping[str, Training], out: Outputs
) -> tuple[dict[str, Any], list[str]]:
    """Write the files, and return the comparison as a JSON document and as lines of text."""
    best, verdict = _ranking(trainings)
    rows = [{"name": name, **{k: getattr(t, k) for k in _KEYS}} for name, t in trainings.items()]
    shown = [_page_row(name, training) for name, training in trainings.items()]
    chosen = [index for index, name in enumerate(trainings) if name == best]
    out.claim((PAGE, PLOT, TABLE))
    picture = style.png(draw(trainings))
    out.write(PLOT, picture)
    out.write(PAGE, pages.render(PAGE, picture=picture, verdict=verdict, rows=shown, best=chosen))
    out.write(TABLE, table.csv_text(rows, ("name", *_KEYS)))
    lines = cells.table_lines(shown)
    lines += ["", verdict, f"The table, the plot and the page are in {out.folder}"]
    return {"verdict": verdict, "best": best, "trainings": rows}, lines


def _ranking(trainings: Mapping[str, Training]) -> tuple[str | None, str]:
    """Return the best training's name and the verdict. Only APs on the same images are ranked."""
    aps = {name: t.best_ap for name, t in trainings.items() if t.best_ap is not None}
    digests = {trainings[name].held_out_digest for name in aps}
    if not aps:
        return None, "None of these trainings has a validation score."
    if None in digests and len(aps) > 1:
        unknown = ", ".join(name for name in aps if not trainings[name].held_out_digest)
        verdict = f"TensorBoard's event files do not say which validation set scored {unknown}. Compare these APs only if you know that all the trainings used the same validation set."
        return None, verdict
    if len(digests) > 1:
        verdict = "These trainings were scored on different validation sets, so their APs cannot be ranked."
        return None, verdict
    best, *others = sorted(aps, key=lambda name: -aps[name])
    runner_up = f", against {aps[others[0]]:.3f} for {others[0]}" if others else ""
    verdict = f"{best} has the highest validation AP, {aps[best]:.3f}{runner_up}. Each AP is from a single training, so a small gap may be chance."
    return best, verdict


def _page_row(name: str, training: Training) -> dict[str, str]:
    return {
        "Training": name,
        "Outcome": str(training.outcome),
        "Steps": f"{training.steps:,}" if training.steps else "",
        "Best AP": cells.score(training.best_ap),
        "At step": f"{training.best_step:,}" if training.best_step else "",
        "Last AP": cells.score(training.ap),
        "Images/s": cells.speed(training.images_per_second),
        "Peak memory": cells.size(training.peak_host_bytes),
        "Settings": training.settings,
    }
