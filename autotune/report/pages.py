"""Fill the templates. Whatever a user wrote is escaped, for HTML and for Markdown."""

import base64
import difflib
import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

import jinja2

from autotune.core.trial import Outcome
from autotune.core.units import format_duration, format_size
from autotune.report import words
from autotune.report.finalists import finalists
from autotune.report.pictures import KEY
from autotune.report.plots import PLOTS
from autotune.store.trial_store import Stored

UNMEASURED = "\N{EN DASH}"


class _Markdown(str):
    """Text that is Markdown already."""


def _escaped_markdown(value: object) -> str:
    if isinstance(value, _Markdown):
        return value
    return re.sub(r"[\\`*\[\]<>|&#~$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(str(value).split()))


def _if_measured(show: Callable[[Any], str]) -> Callable[[Any], str]:
    return lambda value: UNMEASURED if value is None else show(value)


@functools.cache
def _environment(html: bool) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("autotune.report"),
        autoescape=html,
        finalize=None if html else _escaped_markdown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        ap=_if_measured("{:.3f}".format),
        speed=_if_measured(words.speed),
        number=_if_measured("{:g}".format),
        size=_if_measured(format_size),
        duration=_if_measured(format_duration),
        data_url=lambda png: f"data:image/png;base64,{base64.b64encode(png).decode()}",
        code=lambda text: _Markdown("    " + " ".join(text.splitlines())),
    )
    return environment


def render(template: str, **values: object) -> str:
    return _environment(template.endswith(".html")).get_template(template).render(values)


def config_diff(stored: Stored) -> list[str]:
    if stored.emitted_config is None:
        return []
    texts = (stored.source_config.splitlines(), stored.emitted_config.splitlines())
    return list(difflib.unified_diff(*texts, n=2, lineterm=""))[2:]


def run_page(stored: Stored, pictures: Mapping[str, bytes]) -> str:
    result = stored.result
    failures = [t for t in result.trials if t.measured.outcome not in (Outcome.OK, Outcome.PRUNED)]
    return render(
        "report.html",
        result=result,
        facts=list(words.fact_lines(result)),
        diff=config_diff(stored),
        finalists=finalists(result),
        plots=[(plot, pictures[plot.name]) for plot in PLOTS],
        failures=failures,
        detections=stored.pictures,
        key=KEY,
        other_knobs=list(dict.fromkeys(n for t in result.trials for n in t.candidate.others)),
    )


def run_summary(stored: Stored) -> str:
    result = stored.result
    facts = list(words.fact_lines(result))
    return render("report.md", result=result, facts=facts, finalists=finalists(result))
