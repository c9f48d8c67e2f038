"""What each figure plots."""

import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from benchmarks.experiments.catalogue import EXPERIMENTS
from benchmarks.rendering.plots import Figure, Panel, Point
from benchmarks.reporting.matching import Result, Runs
from benchmarks.runs.records import ScoredRecord

Curve = Callable[[ScoredRecord], Mapping[float, float] | Mapping[int, float]]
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


def figures(found: dict[str, list[Result]]) -> dict[str, Figure]:
    """By their files' stems."""
    drawn = {}
    compared = found["papers"] + found["equal"]
    by_method = zip(*(result.rows for result in compared), strict=True)
    order = list(dict.fromkeys(row.label for rows in by_method for row in rows if row.runs))
    if compared:
        panels = [_against_time(result) for result in compared]
        drawn["accuracy-cost"] = Figure(
            f"Accuracy against the cost of training. {_seeds(compared)}", panels, order=order
        )
        panels = [
            Panel(r.direction, "gallery images", "mAP", _series(r, lambda run: run.evaluation.gallery_map), True, True)
            for r in compared
        ]
        drawn["gallery-size"] = Figure(f"mAP in drawn galleries. {_seeds(compared)}", panels, order=order)
    for result in compared:
        panels = [Panel("", "epoch", y, _series(result, _by_epoch(name))) for name, y in DIAGNOSTICS.items()]
        stem = "diagnostics-" + re.sub(r"[^\w.]+", "-", result.direction).strip("-")[:150]
        stem += f"-{result.example.recipe}"
        drawn[stem] = Figure(
            f"On the target's training images: {result.direction}. {_seeds([result])}", panels, 4, order
        )
    for name, experiment in EXPERIMENTS.items():
        if (axis := experiment.axis) and found[name]:
            curves = [result.on_shared_seeds() for result in found[name]]
            drawn[name] = Figure(f"{experiment.title}. {_seeds(curves)}", [_against_setting(r, axis) for r in curves])
    filled = {stem: [panel for panel in figure.panels if panel.series] for stem, figure in drawn.items()}
    return {stem: Figure(f.title, filled[stem], f.columns, f.order) for stem, f in drawn.items() if filled[stem]}


def _seeds(results: list[Result]) -> str:
    counts = sorted({len(row.runs) for result in results for row in result.rows if row.runs})
    return "One seed." if counts == [1] else f"{' or '.join(map(str, counts))} seeds, with their deviation as bars."


def _point(x: float, values: Iterable[float]) -> Point:
    values = list(values)
    return x, statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else 0


def _map(x: float, runs: Runs) -> Point:
    return _point(x, (record.metrics.mAP for record in runs))


def _by_epoch(name: str) -> Curve:
    return lambda record: {epoch: own[name] for epoch, own in enumerate(record.diagnostics, 1) if name in own}


def _series(result: Result, curve: Curve) -> dict[str, list[Point]]:
    series = {}
    for row in result.rows:
        values = defaultdict(list)
        for record in row.runs:
            for x, y in curve(record).items():
                values[x].append(y)
        if values:
            series[row.label] = [_point(x, ys) for x, ys in values.items()]
    return series


def _against_time(result: Result) -> Panel:
    series = {
        row.label: [_map(statistics.fmean(record.cost.step_seconds for record in row.runs), row.runs)]
        for row in result.rows
        if row.runs
    }
    return Panel(result.direction, f"seconds a step ({result.example.hardware})", "mAP", series, ticks=False)


def _against_setting(result: Result, setting: str) -> Panel:
    points = [_map(row.variant.settings[setting], row.runs) for row in result.rows if row.runs]
    return Panel(result.direction, setting.replace("_", " "), "mAP", {"mAP": points})
