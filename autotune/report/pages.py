"""Render the HTML and Markdown templates, escaping any text that came from the user."""

import base64
import difflib
import functools
import re
from collections.abc import Mapping

import jinja2

from autotune.core.trial import Outcome
from autotune.core.units import counted, format_duration, format_size
from autotune.report import cells, finalists, words
from autotune.report.pictures import KEY
from autotune.report.plots import PLOTS
from autotune.store.trial_store import Stored

UNMEASURED = "\N{EN DASH}"


class _Markdown(str):
    """Text that is already Markdown, and must not be escaped."""


def _escape_markdown(value: object) -> str:
    if isinstance(value, _Markdown):
        return value
    return re.sub(r"[\\`*\[\]<>|&#~$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(str(value).split()))


def _markdown_table(rows: cells.Table) -> _Markdown:
    columns = cells.columns(rows)
    lines = [list(columns), ["--:" if numeric else "---" for numeric in columns.values()]]
    lines += ([_escape_markdown(row[title] or UNMEASURED) for title in columns] for row in rows)
    return _Markdown("\n".join(f"| {' | '.join(line)} |" for line in lines))


def _data_url(image: bytes, image_format: str = "png") -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(image).decode()}"


@functools.cache
def _environment(html: bool) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("autotune.report"),
        autoescape=html,
        finalize=None if html else _escape_markdown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        ap=cells.score,
        speed=cells.speed,
        size=format_size,
        duration=format_duration,
        counted=counted,
        data_url=_data_url,
        code=lambda text: _Markdown("    " + " ".join(text.splitlines())),
        columns=cells.columns,
        markdown_table=_markdown_table,
    )
    environment.globals.update(words=words, finalists=finalists)
    return environment


def render(template: str, **values: object) -> str:
    return _environment(template.endswith(".html")).get_template(template).render(values)


def config_diff(stored: Stored) -> list[str]:
    """Return the lines of a unified diff from the user's config to the tuned one."""
    if stored.emitted_config is None:
        return []
    texts = (stored.source_config.splitlines(), stored.emitted_config.splitlines())
    return list(difflib.unified_diff(*texts, n=2, lineterm=""))[2:]


def run_page(stored: Stored, pictures: Mapping[str, bytes]) -> str:
    """Return report.html. `pictures` has the PNG file of each plot, by its name."""
    failures = [
        {
            "Trial": str(trial.number),
            "Purpose": words.purpose(trial),
            "Settings": str(trial.candidate),
            "Outcome": words.outcome(trial),
            "Reason": trial.measured.reason or "",
        }
        for trial in stored.result.trials
        if trial.measured.outcome not in (Outcome.OK, Outcome.PRUNED)
    ]
    return render(
        "report.html",
        result=stored.result,
        diff=config_diff(stored),
        plots=[(plot, pictures[plot.name]) for plot in PLOTS if plot.name in pictures],
        failures=failures,
        detections=stored.pictures,
        key=KEY,
    )
