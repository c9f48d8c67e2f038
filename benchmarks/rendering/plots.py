"""A grid of line plots, as PNG and PDF. The same figure gives the same bytes."""

import textwrap
import unicodedata
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from common.runtime.errors import some
from common.runtime.files import atomic_write
from common.runtime.progress import log

Point = tuple[float | str, float, float]  # x, y, and y's deviation; an x that is text is a category
MARKERS = "osD^vP*X"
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


@dataclass(frozen=True)
class Panel:
    title: str
    x: str
    y: str
    series: dict[str, list[Point]]
    levels: dict[str, float] = field(default_factory=dict)  # values of y that are drawn as dashed lines
    ticks: bool = True  # whether each x is a tick
    logarithmic: bool = False


@dataclass(frozen=True)
class Figure:
    title: str
    panels: list[Panel]
    columns: int = 2
    order: list[str] = field(default_factory=list)  # of the series, which fixes their colours


def draw(figure: Figure, stem: Path) -> list[Path]:
    """Write the figure to `stem`.png and `stem`.pdf, and return those paths."""
    import matplotlib.figure  # slow to import
    import matplotlib.style

    in_panels = [name for panel in figure.panels for name in (*panel.series, *panel.levels)]
    looks = list(dict.fromkeys([*figure.order, *in_panels]))
    names = [name for name in looks if name in in_panels]
    columns = min(figure.columns, len(figure.panels))
    rows = -(-len(figure.panels) // columns)
    width = max((4.6 if columns <= 2 else 2.9) * columns, 7)
    title = _wrapped(figure.title, width / 1.25)
    labels = [_wrapped(name, width - 1) for name in names]
    legend_columns = max(1, min(4, int(width // (0.7 + max(map(_width, names)) / CHARACTERS_PER_INCH))))
    text_lines = title.count("\n") + -(-sum(label.count("\n") + 1 for label in labels) // legend_columns)
    paths = []
    fonts = {"font.family": _fonts("".join([title, *names, *(panel.title for panel in figure.panels)]))}
    with matplotlib.style.context(["default", STYLE | fonts]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # `_fonts` says so once
        canvas = matplotlib.figure.Figure((width, 2.8 * rows + 0.4 + 0.2 * text_lines), layout="constrained")
        handles = {}
        for place, panel in enumerate(figure.panels, 1):
            heading = _wrapped(panel.title, width / columns - 0.6)
            axes = canvas.add_subplot(rows, columns, place, title=heading, xlabel=panel.x, ylabel=panel.y)
            handles |= _draw_panel(axes, panel, looks)
        canvas.suptitle(title)
        shown = [handles[name] for name in names]
        canvas.legend(shown, labels, loc="outside lower center", ncols=legend_columns, frameon=False)
        for kind, metadata in (("png", {"Software": None}), ("pdf", {"CreationDate": None})):
            paths.append(stem.with_name(f"{stem.name}.{kind}"))
            with atomic_write(paths[-1]) as file:
                canvas.savefig(file, format=kind, dpi=110, metadata=metadata)
            canvas.set_layout_engine("none")  # the first drawing has settled it
    return paths


def _draw_panel(axes: Any, panel: Panel, looks: list[str]) -> dict[str, Any]:
    """Draw one panel, and return each series' line for the legend. A name's place in `looks` fixes its colour."""
    handles = {}
    xs = {x for points in panel.series.values() for x, _, _ in points}
    categories = any(isinstance(x, str) for x in xs)
    for name, points in panel.series.items():
        x, y, spread = zip(*(points if categories else sorted(points)), strict=True)
        look = looks.index(name)
        style = {"color": f"C{look % 10}", "marker": MARKERS[look % len(MARKERS)], "markersize": 5}
        line = "none" if categories else "-"
        handles[name] = axes.errorbar(x, y, spread, linestyle=line, linewidth=1.2, elinewidth=0.8, **style).lines[0]
    for name, level in panel.levels.items():
        handles[name] = axes.axhline(level, color=f"C{looks.index(name) % 10}", linestyle="--", linewidth=1)
    if panel.logarithmic:
        axes.set_xscale("log")
        axes.minorticks_off()
    if panel.ticks and not categories:
        ticks = sorted(xs)[:: -(-len(xs) // 10)]
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    return handles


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
