"""A grid of line plots, as PNG and PDF. The same figure gives the same bytes."""

import math
import textwrap
import unicodedata
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from common.runtime.errors import some
from common.runtime.files import atomic_write
from common.runtime.progress import log

MARKERS = "osD^vP*X"
MAX_TICKS = 10
CHARACTERS_PER_INCH = 15  # in the size below
STYLE: dict[str, Any] = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "pdf.fonttype": 42,
}


class Point(NamedTuple):
    x: float | str  # text stands for a category
    y: float
    deviation: float


class Level(NamedTuple):
    """A value that does not depend on x. It is drawn as a dashed line, with its deviation as a band."""

    y: float
    deviation: float


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    y_label: str
    series: dict[str, list[Point]]
    levels: dict[str, Level] = field(default_factory=dict)
    tick_each_x: bool = True
    logarithmic: bool = False
    from_zero: bool = False  # the x axis starts at 0, so that a small difference looks small


@dataclass(frozen=True)
class Figure:
    title: str
    panels: list[Panel]
    columns: int = 2
    # The number of each series' colour and marker, so that several figures can agree. By default they are counted.
    looks: dict[str, int] = field(default_factory=dict)


def draw(figure: Figure, stem: Path) -> list[Path]:
    """Write the figure to `stem`.png and `stem`.pdf, and return those paths."""
    import matplotlib.style  # slow to import

    names = list(dict.fromkeys(name for panel in figure.panels for name in (*panel.series, *panel.levels)))
    looks = {name: figure.looks.get(name, count) for count, name in enumerate(names)}
    fonts = _fonts("".join([figure.title, *names, *(panel.title for panel in figure.panels)]))
    paths = []
    with matplotlib.style.context(["default", STYLE | {"font.family": fonts}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # `_fonts` says so once
        canvas = _lay_out(figure, looks)
        for kind, metadata in (("png", {"Software": None}), ("pdf", {"CreationDate": None})):
            paths.append(stem.with_name(f"{stem.name}.{kind}"))
            with atomic_write(paths[-1]) as file:
                canvas.savefig(file, format=kind, dpi=110, metadata=metadata)
            canvas.set_layout_engine("none")  # the first drawing has settled it
    return paths


def _lay_out(figure: Figure, looks: dict[str, int]) -> Any:
    """Return a matplotlib figure with the title, the panels and one legend. Sizes are in inches."""
    import matplotlib.figure

    columns = min(figure.columns, len(figure.panels))
    rows = math.ceil(len(figure.panels) / columns)
    width = max((4.6 if columns <= 2 else 2.9) * columns, 7)
    title = _wrapped(figure.title, width / 1.25)  # its letters are larger
    names = sorted(looks, key=lambda name: looks[name])
    labels = [_wrapped(name, width - 1) for name in names]
    entry_width = 0.7 + max(map(_width, names)) / CHARACTERS_PER_INCH
    legend_columns = max(1, min(4, int(width // entry_width)))
    legend_lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / legend_columns)
    height = 2.8 * rows + 0.4 + 0.2 * (title.count("\n") + legend_lines)

    canvas = matplotlib.figure.Figure((width, height), layout="constrained")
    lines: dict[str, Any] = {}
    for number, panel in enumerate(figure.panels, 1):
        heading = _wrapped(panel.title, width / columns - 0.6)
        axes = canvas.add_subplot(rows, columns, number, title=heading, xlabel=panel.x_label, ylabel=panel.y_label)
        lines |= _draw_panel(axes, panel, looks)
    canvas.suptitle(title)
    handles = [lines[name] for name in names]
    canvas.legend(handles, labels, loc="outside lower center", ncols=legend_columns, frameon=False)
    return canvas


def _draw_panel(axes: Any, panel: Panel, looks: dict[str, int]) -> dict[str, Any]:
    """Draw one panel, and return each series' line for the legend."""
    lines = {}
    xs = {point.x for points in panel.series.values() for point in points}
    has_categories = any(isinstance(x, str) for x in xs)
    for name, points in panel.series.items():
        x, y, deviation = zip(*(points if has_categories else sorted(points)), strict=True)
        style = {"color": f"C{looks[name] % 10}", "marker": MARKERS[looks[name] % len(MARKERS)], "markersize": 5}
        style |= {"linestyle": "none" if has_categories else "-", "linewidth": 1.2, "elinewidth": 0.8}
        lines[name] = axes.errorbar(x, y, deviation, **style).lines[0]
    for name, level in panel.levels.items():
        colour = f"C{looks[name] % 10}"
        lines[name] = axes.axhline(level.y, color=colour, linestyle="--", linewidth=1)
        axes.axhspan(level.y - level.deviation, level.y + level.deviation, color=colour, alpha=0.1, linewidth=0)
    if panel.from_zero:
        axes.update_datalim([(0, 0)], updatey=False)
        axes.autoscale_view()
        axes.set_xlim(left=0)
    if panel.logarithmic:
        axes.set_xscale("log")
        axes.minorticks_off()
    if panel.tick_each_x and not has_categories:
        ticks = sorted(xs)[:: math.ceil(len(xs) / MAX_TICKS)]
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    return lines


def _width(text: str) -> int:
    """Return the text's width in Latin letters. A Chinese character is as wide as two."""
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def _wrapped(text: str, inches: float) -> str:
    """Return the text in lines of about that width. Matplotlib's own wrapping breaks only at spaces."""
    return textwrap.fill(text, max(1, int(inches * CHARACTERS_PER_INCH * len(text) / max(_width(text), 1))))


def _fonts(text: str) -> list[str]:
    """Return the default font, and installed ones for those characters of `text` that it lacks."""
    from matplotlib import font_manager

    def covered(path: str) -> set[int]:
        return set(font_manager.get_font(path).get_charmap())

    families = ["DejaVu Sans"]
    missing = {ord(letter) for letter in text if letter.isprintable()} - covered(font_manager.findfont(families[0]))
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: font.name) if missing else []:
        if not font.name.startswith("Last Resort") and missing & covered(font.fname):
            families.append(font.name)
            missing -= covered(font.fname)
    if missing:
        log.warning("A figure shows boxes for %s, which no installed font has", some(map(chr, sorted(missing))))
    return families
