"""Several trainings side by side: a table, their curves, and a page."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas

from autotune.core.training import Training
from autotune.report import pages, style, table
from autotune.report.training import draw
from autotune.store.outputs import Outputs

PAGE, PLOT, TABLE = "trainings.html", "trainings.png", "trainings.csv"

_COLUMNS = (
    *("outcome", "steps", "best_step", "best_ap", "ap", "ap50", "images_per_second"),
    *("peak_host_bytes", "settings"),
)


def comparison_of(trainings: Mapping[str, Training]) -> dict[str, Any]:
    """No training is called best unless all that have a score have it on the same images."""
    rows = [
        {"name": name, **{column: getattr(training, column) for column in _COLUMNS}}
        for name, training in trainings.items()
    ]
    scored = {name: one.best_ap for name, one in trainings.items() if one.best_ap is not None}
    ranked = sorted(scored, key=lambda name: -scored[name])
    best = None
    if not scored:
        verdict = "None of these trainings has a held-out score."
    elif len({trainings[name].held_out_digest for name in scored}) > 1:
        verdict = (
            "These trainings were scored on different held-out sets, so their APs cannot be ranked."
        )
    else:
        best = ranked[0]
        rival = "".join(f", against {scored[name]:.3f} for {name}" for name in ranked[1:2])
        verdict = f"{best} has the highest held-out AP, {scored[best]:.3f}{rival}. Each is one training, so a small gap may be chance."
    return {"verdict": verdict, "best": best, "trainings": rows}


def write_comparison(
    trainings: Mapping[str, Training], comparison: Mapping[str, Any], out: Outputs
) -> None:
    out.claim((PAGE, PLOT, TABLE))
    picture = style.png(draw(trainings))
    out.write(PLOT, picture)
    out.write(PAGE, pages.render(PAGE, picture=picture, **comparison))
    with out.scratch() as scratch:
        rows = pandas.DataFrame(comparison["trainings"])
        table.write_csv(rows, ("steps", "best_step", "peak_host_bytes"), scratch / TABLE)
        out.move_in(scratch / TABLE, TABLE)


def comparison_lines(comparison: Mapping[str, Any], out: Outputs) -> Iterator[str]:
    rows = comparison["trainings"]
    width = max(len("Training"), *(len(row["name"]) for row in rows))
    yield f"{'Training':{width}}  {'Outcome':11}  {'Steps':>7}  Best AP  {'At step':>7}  Last AP  Settings"
    for row in rows:
        steps, best_step = (f"{row[key]:,}" if row[key] else "-" for key in ("steps", "best_step"))
        best, last = ("-" if row[key] is None else f"{row[key]:.3f}" for key in ("best_ap", "ap"))
        yield f"{row['name']:{width}}  {row['outcome']:11}  {steps:>7}  {best:>7}  {best_step:>7}  {last:>7}  {row['settings']}"
    yield ""
    yield comparison["verdict"]
    yield f"The table, the plot and the page are in {out.folder}"
