"""The built-in synthetic pair, rendered from a seed on first use and kept in the user's cache."""

import shutil
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from common.runtime.errors import writing

PAIR = ("synthetic-day", "synthetic-night")
# Results on the pair stay comparable only while its pictures do. New pictures need a new edition.
EDITION = 1
SEED = 2027


def folder(name: str) -> Path:
    root = user_cache_path("uda-person-search") / f"{name}-{EDITION}"
    if not root.exists():
        from common.data.builtin.render import render_dataset

        with writing(root):
            root.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(root.with_suffix(".lock")):
                if not root.exists():
                    partial = root.with_suffix(".partial")
                    shutil.rmtree(partial, ignore_errors=True)
                    render_dataset(name, partial, SEED)
                    partial.rename(root)
    return root
