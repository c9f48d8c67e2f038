"""What each figure plots."""

import statistics
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from benchmarks.experiments.schema import Experiment, describe_point
from benchmarks.rendering.plots import Figure, Level, Panel, Point
from benchmarks.reporting.columns import values
from benchmarks.reporting.frames import grouped
from benchmarks.reporting.results import BROKEN, EXTRA_INPUT, REFERENCE, Result, Row, marked, pair_directions
from benchmarks.runs.records import ScoredRecord
from common.data.validation import VALIDATION

Curve = Callable[[ScoredRecord], Mapping[int, float]]  # from a run to its y at each x
DIAGNOSTICS = {
    "box precision": "pseudo-box precision (%)",
    "box recall": "pseudo-box recall (%)",
    "clusters": "clusters of two boxes or more",
    "pair F": "pairwise F-score (%)",
    "singletons": "boxes in no cluster",
    "image discriminator": "image discriminator (% right)",
    "detection discriminator": "detection discriminator (% right)",
    "reid discriminator": "re-ID discriminator (% right)",
}
MARKS = {
    BROKEN: "Includes a broken run.",
    REFERENCE: "Outside the papers' setting.",
    EXTRA_INPUT: "Has extra input, as the table says.",
}
LOGARITHMIC_RATIO = 30  # a grid whose largest value is this many times its smallest gets a logarithmic axis


def overview_figures(results: list[Result]) -> list[tuple[str, Figure]]:
    """Return the figures that set each result's rows against each other, with the text to name each file after."""
    paired = [result for pair in pair_directions(results) for result in pair]
    tested = [result for result in paired if result.scenario.protocol != VALIDATION]
    figures = [
        ("accuracy-cost", _figure("Accuracy against the cost of training", tested, map(_against_time, tested))),
        ("accuracy-inference", _figure("Accuracy against the cost of inference", tested, map(_against_gmacs, tested))),
        ("gallery-size", _figure("mAP in drawn galleries", tested, map(_against_gallery_size, tested))),
    ]
    for result in results:
        name = f"{result.short_title}-{result.scenario.recipe}"
        figures += [(f"diagnostics-{name}", _diagnostics(result)), (f"learning-curve-{name}", _learning_curves(result))]
    # A row keeps its colour in all figures, whether or not it is marked in each, and whichever others were run.
    titles = list(dict.fromkeys(row.title for result in results for row in result.rows))
    looks = {row.marked_title: titles.index(row.title) for result in results for row in result.rows if row.runs}
    return [(name, replace(figure, looks=looks)) for name, figure in figures if figure.panels]


def grid_figure(experiment: Experiment, results: list[Result]) -> Figure | None:
    """Return mAP against each setting that a grid varies, or None. The rows outside any grid are level lines."""
    results = [result.on_shared_seeds() for result in results]
    settings = dict.fromkeys(name for result in results for row in result.rows for name in row.variant.point)
    panels = [_against_setting(experiment, result, setting) for setting in settings for result in results]
    figure = _figure(experiment.title, results, panels)
    return figure if figure.panels else None


def _figure(title: str, results: list[Result], panels: Iterable[Panel]) -> Figure:
    """Return the panels that have something to show, under a title that explains the bars and the marks."""
    panels = [panel for panel in panels if panel.series]
    counts = sorted({len(row.runs) for result in results for row in result.trained_rows}) or [1]
    span = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
    seeds = "One seed." if counts == [1] else f"{span} seeds, with their deviation as bars."
    labels = "".join(label for panel in panels for label in (*panel.series, *panel.levels))
    keys = [f"{mark} {meaning}" for mark, meaning in MARKS.items() if mark in labels]
    return Figure(" ".join([f"{title}.", seeds, *keys]), panels)


def _diagnostics(result: Result) -> Figure:
    def by_epoch(name: str) -> Curve:
        return lambda run: {epoch: each[name] for epoch, each in enumerate(run.diagnostics, 1) if name in each}

    panels = [Panel("", "epoch", label, _series(result, by_epoch(name))) for name, label in DIAGNOSTICS.items()]
    return replace(_figure(f"On the target's training images: {result.short_title}", [result], panels), columns=4)


def _learning_curves(result: Result) -> Figure:
    def by_step(metric: str) -> Curve:
        return lambda run: {point.step: getattr(point.metrics, metric) for point in run.validation}

    labels = {"mAP": "validation mAP", "AP": "validation AP of the detector"}
    panels = [Panel("", "step", label, _series(result, by_step(metric))) for metric, label in labels.items()]
    return _figure(f"Learning curves: {result.short_title}", [result], panels)


def _against_gallery_size(result: Result) -> Panel:
    series = _series(result, lambda run: run.evaluation.gallery_map)
    return Panel(_with_recipe(result), "gallery images", "mAP", series, logarithmic=True)


def _against_time(result: Result) -> Panel:
    timed = [run for row in result.rows if row.runs and values("s/iter", row.runs) for run in row.runs]
    machines = sorted({f"{run.hardware}, {run.evaluation.precision}" for run in timed or [result.example]})
    return _against_cost(result, "s/iter", "\n".join(["seconds a step", *machines]))


def _against_gmacs(result: Result) -> Panel:
    return _against_cost(result, "GMACs", "GMACs an image")


def _against_cost(result: Result, column: str, x_label: str) -> Panel:
    """Rows that have no value in the column, such as another program's predictions, are drawn as level lines."""
    rows = [row for row in result.rows if row.runs]
    series = {
        row.marked_title: [Point(statistics.fmean(costs), *_level(values("mAP", row.runs)))]
        for row in rows
        if (costs := values(column, row.runs))
    }
    levels = _levels(row for row in rows if row.marked_title not in series)
    return Panel(_with_recipe(result), x_label, "mAP", series, levels, tick_each_x=False, from_zero=True)


def _with_recipe(result: Result) -> str:
    recipe = result.scenario.recipe
    return f"{result.short_title}: {recipe} recipe" if recipe else result.short_title


def _against_setting(experiment: Experiment, result: Result, setting: str) -> Panel:
    """A grid over several settings gets a line for each combination of the other settings."""

    def line_of(row: Row) -> str:
        assert row.variant.entry is not None
        name = experiment.rows[row.variant.entry].label or row.title_without_grid
        others = {other: value for other, value in row.variant.point.items() if other != setting}
        return f"{name}, {describe_point(others)}" if others else name

    rows = [row for row in result.rows if row.runs and setting in row.variant.point]
    xs = [row.variant.point[setting] for row in rows]
    numeric = all(type(x) in (int, float) for x in xs)
    series = {}
    for line in grouped(rows, line_of):
        points = []
        for row in line:
            x = row.variant.point[setting]
            points.append(Point(x if numeric else str(x), *_level(values("mAP", row.runs))))
        series[marked(line_of(line[0]), [run for row in line for run in row.runs])] = points
    levels = _levels(row for row in result.rows if row.runs and not row.variant.point)
    logarithmic = numeric and bool(xs) and min(xs) > 0 and max(xs) >= LOGARITHMIC_RATIO * min(xs)
    return Panel(result.short_title, setting.replace("_", " "), "mAP", series, levels, logarithmic=logarithmic)


def _series(result: Result, curve: Curve) -> dict[str, list[Point]]:
    """Return each row's curve, as the mean over its seeds at each x."""
    series = {}
    for row in result.rows:
        if points := [point for run in row.runs for point in curve(run).items()]:
            at_each_x = grouped(points, lambda point: point[0])
            series[row.marked_title] = [Point(same[0][0], *_level([y for _, y in same])) for same in at_each_x]
    return series


def _levels(rows: Iterable[Row]) -> dict[str, Level]:
    return {row.marked_title: _level(values("mAP", row.runs)) for row in rows}


def _level(by_seed: list[float]) -> Level:
    return Level(statistics.fmean(by_seed), statistics.stdev(by_seed) if len(by_seed) > 1 else 0)
