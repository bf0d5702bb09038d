import itertools
import random
import re
from collections import Counter
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from autotune.core.finding import Finding, Severity
from autotune.core.progress import Progress
from autotune.core.trial import Outcome, Stage
from autotune.core.units import format_duration
from autotune.report import finalists, pages, series, style
from autotune.report.files import write_files
from autotune.report.plots import PLOTS
from autotune.report.series import Cost, Mark
from autotune.store.run_folder import RunFolder
from tests.support.inputs import Project
from tests.support.simulation import World, simulate

HOSTILE = "=HYPERLINK(1)</td><script>alert(1)</script>|$x^$"


@pytest.fixture(scope="module")
def stored(tmp_path_factory, library):
    project = Project(tmp_path_factory.mktemp("project"))
    project.edit("decay: 0\n", f"decay: 0.9  # {HOSTILE}\n")
    world = World(bytes_per_pixel=12_000, diverges_above=1.0, noise=0.01)
    stored = simulate(project, library, world, gib=2.5).stored
    curves = {"loss_curve": ((1, 3.0), (50, 1.5)), "memory_curve": ((1, 1 << 30), (9, 1 << 30))}
    trials = (replace(t, measured=replace(t.measured, **curves)) for t in stored.result.trials)
    return replace(stored, result=replace(stored.result, trials=tuple(trials)))


def with_trials(result, count):
    generator, scored = random.Random(0), [trial for trial in result.trials if trial.score]

    def varied(number):
        trial, speed = generator.choice(scored), generator.uniform(20, 200)
        measured = replace(
            trial.measured,
            peak_host_bytes=generator.randint(1 << 30, 1 << 31),
            images_per_second=speed,
            scores=(replace(trial.score, ap=generator.uniform(0.9, 1) * (0.5 - speed / 500)),),
        )
        candidate = trial.candidate.but(batch_size=generator.randint(1, 300))
        return replace(trial, number=number, candidate=candidate, measured=measured)

    trials = (*result.trials, *map(varied, range(len(result.trials), count)))
    return replace(result, trials=trials[:count])


def test_every_kind_of_candidate_is_marked_and_no_point_beats_the_pareto_front(stored):
    result = stored.result
    points = series.ap_against(Cost.MEMORY, result)
    assert {Mark.WINNER, Mark.BASELINE, Mark.OUT_OF_MEMORY, Mark.DIVERGED} <= {
        p.mark for p in points
    }
    assert next(point for point in points if point.mark is Mark.WINNER).ap == result.winner.ap

    many = with_trials(result, 200)
    points = [p for p in series.ap_against(Cost.SPEED_ALONE, many) if p.can_be_on_front]
    front = series.pareto_front(points, Cost.SPEED_ALONE)
    assert len(front) > 5 and not any(o.x > p.x and o.ap >= p.ap for p in front for o in points)
    assert all(any(p.ap >= o.ap and p.x > 0.9 * o.x for p in front) for o in points)


def test_the_timeline_accounts_for_each_trials_time(stored):
    seconds = Counter()
    for span in series.timeline(stored.result):
        seconds[span.activity] += span.seconds
    trials = stored.result.trials
    # On the made-up machine a score takes 1.5 s, and the evaluation 2.2 start-ups of 14 s.
    scorings = 1.5 * sum(bool(trial.score) for trial in trials) + 2.2 * 14
    assert seconds[series.Activity.OTHER] == pytest.approx(scorings, abs=0.5)
    assert seconds.total() == pytest.approx(stored.result.elapsed_seconds, abs=0.5)


def test_the_finalists_stand_beside_the_baseline_with_their_training_time(stored):
    winner, *others, baseline = rows = finalists.rows(stored.result)
    roles = [row["Candidate"] for row in (winner, others[0], baseline)]
    assert roles == ["winner", "runner-up", "your config"]
    assert winner["Full training (estimate)"] == format_duration(stored.result.plan.hours * 3600)
    assert len({row["Settings"] for row in rows}) == len(rows)


@pytest.mark.parametrize("count", [0, 3, pytest.param(500, marks=pytest.mark.slow)])
def test_no_labels_overlap(stored, count):
    result = with_trials(stored.result, count)
    for plot in PLOTS:
        figure = plot.draw(result if count else replace(result, winner=None, baseline=None))
        assert figure or count < 500
        if figure is None:
            continue
        style.png(figure)
        renderer = FigureCanvasAgg(figure).get_renderer()
        labels = [*figure.texts, *figure.legends]
        for axes in figure.axes:
            labels += [*axes.texts, axes.xaxis.label, axes.yaxis.label]
            for axis in (axes.xaxis, axes.yaxis):
                low, high = sorted(axis.get_view_interval())
                ticks = zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=False)
                labels += [label for place, label in ticks if low <= place <= high]
        boxes = [(label.get_window_extent(renderer), label) for label in labels]
        for (a, first), (b, second) in itertools.combinations(boxes, 2):
            assert not (a.width and b.width and a.overlaps(b)), (plot.name, first, second)


def test_a_long_legend_wraps_within_the_figure():
    figure, (axes,) = style.figure_of("Title")
    for number in range(4):
        axes.plot([0, 1], label=f"{number}: trained as long as the winner, or longer")
    style.png(figure)
    (legend,) = figure.legends
    box = legend.get_window_extent()
    assert len(legend.texts) == 4 and 0 <= box.x0 < box.x1 <= figure.bbox.width


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained_in_order_and_keeps_users_text_as_text(stored, tmp_path):
    result = stored.result
    failed = replace(result.trials[1].measured, outcome=Outcome.CRASHED, reason=HOSTILE)
    result = replace(
        result,
        trials=(
            *result.trials,
            replace(result.trials[1], number=99, stage=Stage.RATE, measured=failed),
        ),
        findings=(Finding(Severity.WARNING, HOSTILE, HOSTILE),),
        search_command=f"autotune search '{HOSTILE}'",
    )
    folder = RunFolder(tmp_path)
    write_files(folder, replace(stored, result=result), Progress())
    page = Page(folder.page.read_text())
    assert "script" not in page.tags and page.text.count(HOSTILE) == 6
    assert len(page.links) == 7 and all(link.startswith("data:image/png") for link in page.links)
    parts = (
        result.verdict,
        result.changes[0].reason,
        "The best candidates",
        "More plots",
        "Failed trials",
        "To repeat",
    )
    assert sorted(parts, key=page.text.index) == list(parts)
    assert f",'{HOSTILE}," in folder.table.read_text()
    assert not re.search(r"^\S.*(?<!\\)<", folder.summary.read_text(), re.MULTILINE)


def test_the_diff_has_only_what_changed(project, library):
    project.edit("decay: 0\n", f"decay: 0.9  # {HOSTILE}\n")
    stored = simulate(project, library, held_out=4).stored
    assert [line for line in pages.config_diff(stored) if line[0] in "+-"] == [
        f"-      decay: 0.9  # {HOSTILE}",
        f"+      decay: 0  # {HOSTILE}",
    ]
