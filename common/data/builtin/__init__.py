"""The built-in synthetic pair, rendered from a seed on first use and kept in the user's cache."""

from pathlib import Path

from common.data.cache import built_once

PAIR = ("synthetic-day", "synthetic-night")
# Results on the pair stay comparable only while its pictures do. New pictures need a new edition.
EDITION = 1
SEED = 2027


def folder(name: str) -> Path:
    """Return the folder of one of `PAIR`, in the COCO format."""

    def render(root: Path) -> None:
        from common.data.builtin.render import render_dataset

        render_dataset(name, root, SEED)

    return built_once(f"{name}-{EDITION}", render)
