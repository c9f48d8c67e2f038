"""Recognising a dataset's format from its folder's layout."""

import os
import pkgutil
from collections.abc import Iterable
from pathlib import Path

from common.data import builtin
from common.data.dataset import Dataset
from common.data.formats.coco import COCO
from common.data.formats.csv_table import CSV
from common.data.formats.cuhk_sysu import CUHKSYSU
from common.data.formats.folder import ImageFolder
from common.data.formats.mot import MOT, UnlabelledMOT
from common.data.formats.prw import PRW
from common.data.listing import VIDEO_SUFFIXES, files, subfolders
from common.data.naming import name_apart
from common.runtime.errors import UserError, reading, some

# The readers of annotated formats, in groups. The first group with a match decides, so that a conversion which
# lies in a benchmark's folder does not hide the benchmark's own layout.
READERS: tuple[tuple[type[Dataset], ...], ...] = ((CUHKSYSU, PRW, MOT), (COCO, CSV))
UNLABELLED_READERS: tuple[type[Dataset], ...] = (UnlabelledMOT, ImageFolder)
USER_READERS = "PERSON_SEARCH_READERS"  # an environment variable, so that the runs of a sweep inherit it
LEVELS_DOWN = 2  # an archive often unpacks into a folder of its own, and that into another

Location = str | Path | Dataset


def open_datasets(locations: Iterable[Location]) -> list[Dataset]:
    """Open datasets that are used together, under names that tell them apart."""
    return name_apart([open_dataset(location) for location in locations])


def open_dataset(location: Location) -> Dataset:
    """Open a built-in dataset by its name, or a folder, an annotation file or a video. A reader is passed through."""
    if isinstance(location, Dataset):
        return location
    if location in builtin.PAIR:
        return COCO(builtin.folder(str(location)), str(location))
    with reading(Path(location), "dataset"):
        path = Path(location).expanduser().resolve()
        if not path.exists():
            raise UserError(f"{location}: no such folder")
        dataset = _open_folder(path) if path.is_dir() else _open_file(path)
    dataset.location = path
    return dataset


def _open_file(path: Path) -> Dataset:
    for reader in (COCO, CSV):
        if path.suffix.lower() in reader.suffixes:
            return reader(path.parent, file=path)
    if path.suffix.lower() in VIDEO_SUFFIXES:
        return ImageFolder(path.parent, path.stem, path)
    raise UserError(f"{path}: not a folder, .json, .csv or video")


def _user_readers() -> tuple[type[Dataset], ...]:
    """Import the readers that the user names, as `module:Class` with commas between them."""
    readers = []
    for name in os.environ.get(USER_READERS, "").replace(",", " ").split():
        try:
            reader = pkgutil.resolve_name(name)
        except Exception as error:  # a module can raise anything while it is imported
            raise UserError(f"{USER_READERS}: cannot import '{name}': {error}") from error
        if not (isinstance(reader, type) and issubclass(reader, Dataset)):
            raise UserError(f"{USER_READERS}: '{name}' is not a subclass of common.data.dataset.Dataset")
        readers.append(reader)
    return tuple(readers)


def _open_folder(path: Path) -> Dataset:
    folders, groups = [path], (_user_readers(), *READERS)
    for _ in range(LEVELS_DOWN + 1):
        for group in groups:
            matches = [(reader, folder) for folder in folders for reader in group if reader.recognises(folder)]
            if len(matches) == 1:
                reader, folder = matches[0]
                return reader(folder, path.name)
            if matches:
                choices = some(f"{folder.name} ({reader.format})" for reader, folder in matches)
                raise UserError(f"{path}: it holds several datasets: {choices}. Give the path of one.")
        folders = [child for folder in folders for child in subfolders(folder)]
    for reader in UNLABELLED_READERS:
        if reader.recognises(path):
            return reader(path)
    # With no image beside it, a file can only be meant as annotations, and its reader will name its fault.
    if len(strays := files(path, *COCO.suffixes, *CSV.suffixes)) == 1:
        return _open_file(strays[0])
    readers: list[type[Dataset]] = [*(reader for group in READERS for reader in group), ImageFolder]
    expected = "; ".join(f"{reader.format}: {', '.join(reader.marks)}" for reader in readers)
    raise UserError(f"{path}: no dataset here or up to {LEVELS_DOWN} levels down. Expected {expected}.")
