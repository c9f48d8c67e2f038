"""What each figure plots."""

import statistics
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from benchmarks.experiments.schema import Experiment, describe_point
from benchmarks.experiments.variants import Variant
from benchmarks.rendering.plots import Figure, Panel, Point
from benchmarks.reporting.columns import values
from benchmarks.reporting.comparable import comparable_rows
from benchmarks.reporting.frames import grouped
from benchmarks.reporting.grouping import Runs, by_setting, recency, setting_of
from benchmarks.reporting.matching import with_references
from benchmarks.reporting.results import BROKEN, REFERENCE, Result, Row
from benchmarks.runs.records import ScoredRecord

Curve = Callable[[ScoredRecord], Mapping[float, float] | Mapping[int, float]]
Named = list[tuple[str, Figure]]  # each figure under the text that its file is named after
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


def with_every_method(results: list[Result], groups: list[Runs]) -> list[Result]:
    """Return `results`, and further ones for the methods that they lack in any setting.

    No method is then missing from the figures because its flags, data or precision were unlike the others'.
    """
    results = list(results)
    for table in by_setting(groups):
        setting = setting_of(table[0][0])
        while True:
            shown = {
                row.variant.method for result in results if result.setting == setting for row in result.rows if row.runs
            }
            missing = grouped((runs for runs in table if runs[0].method not in shown), lambda runs: runs[0].method)
            if not missing:
                break
            plainest = [max(choices, key=lambda runs: (-len(runs[0].changes), recency(runs))) for choices in missing]
            common = {
                name: value
                for name, value in plainest[0][0].changes.items()
                if all(runs[0].changes.get(name) == value for runs in plainest)
            }
            variants = [
                Variant(runs[0].method, {name: value for name, value in runs[0].changes.items() if name not in common})
                for runs in plainest
            ]
            rows = [row for row in comparable_rows(variants, [[runs] for runs in plainest]) if row.runs]
            results.append(with_references(Result(setting, common, rows), groups))
    return results


def overview_figures(results: list[Result]) -> Named:
    """Return the figures that set each result's rows against each other."""
    order = list(dict.fromkeys(row.label for result in results for row in result.rows if row.runs))
    tested = [result for result in results if result.setting.protocol != "validation"]
    gallery_panels = [
        Panel(
            result.short_title,
            "gallery images",
            "mAP",
            _series(result, lambda run: run.evaluation.gallery_map),
            logarithmic=True,
        )
        for result in tested
    ]
    figures = [
        ("accuracy-cost", _figure("Accuracy against the cost of training", tested, map(_against_time, tested))),
        ("gallery-size", _figure("mAP in drawn galleries", tested, gallery_panels)),
    ]
    for result in results:
        name = f"{result.short_title}-{result.setting.recipe}"
        panels = [Panel("", "epoch", axis, _series(result, _by_epoch(key))) for key, axis in DIAGNOSTICS.items()]
        figure = _figure(f"On the target's training images: {result.short_title}", [result], panels)
        figures.append((f"diagnostics-{name}", replace(figure, columns=4)))
        panels = [
            Panel("", "step", f"validation {metric}", _series(result, _by_step(metric)), ticks=False)
            for metric in ("mAP", "AP")
        ]
        figures.append((f"learning-curve-{name}", _figure(f"Learning curves: {result.short_title}", [result], panels)))
    return [(name, replace(figure, order=order)) for name, figure in figures if figure.panels]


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
    rows = [row for result in results for row in result.rows if row.runs]
    counts = sorted({len(row.runs) for row in rows if row.is_trained}) or [1]
    seeds = "One seed." if counts == [1] else f"{' or '.join(map(str, counts))} seeds, with their deviation as bars."
    labels = [label for panel in panels for label in (*panel.series, *panel.levels)]
    marks = {BROKEN: "Includes a broken run.", REFERENCE: "Outside the papers' setting."}
    keys = [f"{mark} {meaning}" for mark, meaning in marks.items() if any(mark in label for label in labels)]
    return Figure(" ".join([f"{title}.", seeds, *keys]), panels)


def _point(x: float | str, ys: list[float]) -> Point:
    return x, statistics.fmean(ys), statistics.stdev(ys) if len(ys) > 1 else 0


def _by_epoch(name: str) -> Curve:
    return lambda record: {
        epoch: figures[name] for epoch, figures in enumerate(record.diagnostics, 1) if name in figures
    }


def _by_step(metric: str) -> Curve:
    return lambda record: {point.step: getattr(point.metrics, metric) for point in record.validation}


def _series(result: Result, curve: Curve) -> dict[str, list[Point]]:
    series = {}
    for row in result.rows:
        if points := [point for run in row.runs for point in curve(run).items()]:
            at_each_x = grouped(points, lambda point: point[0])
            series[row.label] = [_point(same[0][0], [y for _, y in same]) for same in at_each_x]
    return series


def _levels(rows: Iterable[Row]) -> dict[str, float]:
    return {row.label: statistics.fmean(values("mAP", row.runs)) for row in rows if row.runs}


def _against_time(result: Result) -> Panel:
    series = {
        row.label: [_point(statistics.fmean(seconds), values("mAP", row.runs))]
        for row in result.rows
        if (seconds := values("s/iter", row.runs))
    }
    levels = _levels(row for row in result.rows if row.label not in series)
    return Panel(result.short_title, f"seconds a step ({result.example.hardware})", "mAP", series, levels, ticks=False)


def _against_setting(experiment: Experiment, result: Result, setting: str) -> Panel:
    """A grid over several settings gets a line for each combination of the others."""

    def line_of(row: Row) -> str:
        entry = experiment.rows[row.variant.row]
        others = {name: value for name, value in row.variant.point.items() if name != setting}
        name = entry.label or Row(Variant(row.variant.method, entry.settings), row.runs).title
        return f"{name}, {describe_point(others)}" if others else name

    rows = [row for row in result.rows if row.runs and setting in row.variant.point]
    xs = [row.variant.point[setting] for row in rows]
    numeric = all(isinstance(x, int | float) and not isinstance(x, bool) for x in xs)
    series = {}
    for line in grouped(rows, line_of):
        label = line_of(line[0]) + f" {BROKEN}" * any(run.flaws for row in line for run in row.runs)
        places = [row.variant.point[setting] for row in line]
        series[label] = [
            _point(x if numeric else str(x), values("mAP", row.runs)) for x, row in zip(places, line, strict=True)
        ]
    levels = _levels(row for row in result.rows if not row.variant.point)
    spans_decades = numeric and bool(xs) and min(xs) > 0 and max(xs) >= 30 * min(xs)
    return Panel(result.short_title, setting.replace("_", " "), "mAP", series, levels, logarithmic=spans_decades)
