"""Finding the images that an annotation file names, wherever the tool that wrote it put them."""

import os
import unicodedata
from collections import Counter, defaultdict
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path
from urllib.parse import unquote

from common.data.formats.vocabulary import plain, split_of_file, split_of_folder
from common.data.listing import IMAGE_SUFFIXES, walk
from common.runtime.errors import UserError


class ImageSearch:
    """Looks for images in and below a dataset's folder.

    A name is first tried as it is written. Names whose folder is not there are then looked for together: they are
    in the folder that has most of them. One by one, a missing frame could be taken from another camera.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find(self, names: list[str], annotation: Path) -> list[Path]:
        """Return a path for each name in the file `annotation`. An image that is missing gets the likeliest one."""
        bases = [self.folder, self.folder / "images", annotation.parent]
        if annotation.parent != self.folder and split_of_folder(annotation.parent.name):
            bases = [annotation.parent, annotation.parent / "images", self.folder]
        by_folder = defaultdict(list)
        for name in names:
            by_folder[name.rpartition("/")[0]].append(name)
        paths = {name: next(filter(os.path.isfile, (base / name for base in bases)), None) for name in names}
        taken = {path for path in paths.values() if path}
        # The folders whose names agree best go first, and no image is given to two names.
        searches = [
            (*self._best_folder(written, group, annotation), group)
            for written, group in by_folder.items()
            if not any(paths[name] for name in group)
        ]
        for _, folder, group in sorted(searches, key=lambda search: -search[0]):
            for name in group:
                if there := [path for path in self._by_key[_key(name)].get(folder, []) if path not in taken]:
                    paths[name] = path = min(there, key=lambda path: path.name != name.rpartition("/")[2])
                    taken.add(path)
        return [paths[name] or bases[0] / name for name in names]

    @cached_property
    def images(self) -> list[Path]:
        return [path for path in walk(self.folder) if path.suffix.lower() in IMAGE_SUFFIXES]

    @cached_property
    def _by_key(self) -> dict[str, dict[str, list[Path]]]:
        """The images, by their reduced name and then by their folder."""
        by_key: dict[str, dict[str, list[Path]]] = defaultdict(dict)
        for path in self.images:
            by_key[_key(path.name)].setdefault(str(path.parent), []).append(path)
        return by_key

    def _best_folder(self, written: str, names: list[str], annotation: Path) -> tuple[int, str]:
        """Return the folder that holds `names`, after the number of parts at its end that agree with `written`."""
        tally: Counter[str] = Counter()
        for name in names:
            tally.update(self._by_key[_key(name)].keys())
        # A folder with a few of the names is a coincidence, however well its own name fits.
        most = max(tally.values(), default=0)
        counts = {Path(folder): count for folder, count in tally.items() if 2 * count > most}
        split = split_of_file(annotation.stem)[0] or split_of_folder(annotation.parent.name)

        def fit(folder: Path) -> tuple[int, bool, bool, int]:
            """Rank by agreeing with the names, being named like the file, lying below it, and the images held."""
            ends = [folder.parts[::-1], tuple(written.split("/")[::-1])]
            parts = folder.relative_to(self.folder).parts
            named_alike = any(
                (split and split_of_folder(part) == split) or plain(annotation.stem).endswith(plain(part) or "/")
                for part in parts
            )
            agreeing = len(list(takewhile(bool, map(eq, *ends))))
            return agreeing, named_alike, folder.is_relative_to(annotation.parent), counts[folder]

        ranked = sorted(counts, key=fit, reverse=True)
        if len(ranked) > 1 and fit(ranked[0]) == fit(ranked[1]):
            raise UserError(
                f"{annotation}: its image {names[0]} could be the one in {ranked[0]} or the one in {ranked[1]}. "
                "Write the folder into the file's image names, or move the other folder away."
            )
        return (fit(ranked[0])[0], str(ranked[0])) if ranked else (0, "")


def _key(name: str) -> str:
    """Reduce a name to what survives URLs, copying between systems, and converting between image formats."""
    name = unicodedata.normalize("NFC", unquote(name.rpartition("/")[2])).lower()
    return name.rpartition(".")[0] if name.endswith(IMAGE_SUFFIXES) else name
