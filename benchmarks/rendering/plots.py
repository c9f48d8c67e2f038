"""A grid of line plots, as PNG and PDF. The same figure gives the same bytes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from common.runtime.files import atomic_write

Point = tuple[float, float, float]  # x, y, and y's deviation
MARKERS = "osD^vP*X"
STYLE = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "pdf.fonttype": 42,
}


@dataclass(frozen=True)
class Panel:
    title: str
    x: str
    y: str
    series: dict[str, list[Point]]
    ticks: bool = True  # whether each x is a tick
    logarithmic: bool = False


@dataclass(frozen=True)
class Figure:
    title: str
    panels: list[Panel]
    columns: int = 2
    order: list[str] = field(default_factory=list)  # of the series, which fixes their colours


def draw(figure: Figure, stem: Path) -> None:
    import matplotlib.figure  # slow to import
    import matplotlib.style

    names = list(dict.fromkeys([*figure.order, *(name for panel in figure.panels for name in panel.series)]))
    columns = min(figure.columns, len(figure.panels))
    rows = -(-len(figure.panels) // columns)
    with matplotlib.style.context(["default", STYLE]):
        width = 4.6 if columns <= 2 else 2.9
        canvas = matplotlib.figure.Figure((max(width * columns, 7), 2.8 * rows + 0.8), layout="constrained")
        handles = {}
        for place, panel in enumerate(figure.panels, 1):
            axes = canvas.add_subplot(rows, columns, place, title=panel.title, xlabel=panel.x, ylabel=panel.y)
            for name, points in panel.series.items():
                x, y, spread = zip(*sorted(points), strict=True)
                look = names.index(name)
                style: dict[str, Any] = {
                    "color": f"C{look % 10}",
                    "marker": MARKERS[look % len(MARKERS)],
                    "markersize": 5,
                }
                handles[name] = axes.errorbar(x, y, spread, linewidth=1.2, elinewidth=0.8, **style).lines[0]
            if panel.logarithmic:
                axes.set_xscale("log")
                axes.minorticks_off()
            if panel.ticks:
                ticks = sorted({x for points in panel.series.values() for x, _, _ in points})
                ticks = ticks[:: -(-len(ticks) // 10) or 1]
                axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        canvas.suptitle(figure.title, wrap=True)
        if len(shown := [name for name in names if name in handles]) > 1:
            canvas.legend([handles[name] for name in shown], shown, loc="outside lower center", ncols=4, frameon=False)
        for kind, metadata in (("png", {"Software": None}), ("pdf", {"CreationDate": None})):
            with atomic_write(stem.with_name(f"{stem.name}.{kind}")) as file:
                canvas.savefig(file, format=kind, dpi=110, metadata=metadata)
            canvas.set_layout_engine("none")  # the first drawing has settled it
