"""Recognising a dataset from its folder's layout."""

from collections.abc import Iterable
from pathlib import Path

from common.data import builtin
from common.data.dataset import Dataset
from common.data.formats.coco import COCO
from common.data.formats.csv_table import CSV
from common.data.formats.cuhk_sysu import CUHKSYSU
from common.data.formats.folder import ImageFolder
from common.data.formats.mot import MOT
from common.data.formats.prw import PRW
from common.data.listing import VIDEO_SUFFIXES, entries
from common.data.naming import name_apart
from common.runtime.errors import UserError, reading, some

# The first group with a match decides, so that a stray file does not hide a benchmark's layout.
READERS: tuple[tuple[type[Dataset], ...], ...] = ((CUHKSYSU, PRW, MOT), (COCO, CSV))


def open_datasets(locations: Iterable[str | Path | Dataset]) -> list[Dataset]:
    """Open datasets that are used together, under names that tell them apart."""
    return name_apart([open_dataset(location) for location in locations])


def open_dataset(location: str | Path | Dataset) -> Dataset:
    if isinstance(location, Dataset):
        return location
    dataset = _open(location)
    if location not in builtin.PAIR:
        dataset.location = Path(location).expanduser().resolve()
    return dataset


def _open(location: str | Path) -> Dataset:
    """A built-in dataset by name, a .json or .csv file, or a folder, also one level down as archives unpack."""
    if location in builtin.PAIR:
        return COCO(builtin.folder(str(location)), str(location))
    path = Path(location).expanduser().resolve()
    for kind in (COCO, CSV):
        if path.suffix.lower() == kind.suffix and path.is_file():
            return kind(path.parent, path.parent.name, path)
    if path.suffix.lower() in VIDEO_SUFFIXES and path.is_file():
        return ImageFolder(path.parent, path.stem, path)
    if not path.is_dir():
        raise UserError(f"{location}: {'not a folder, .json or .csv' if path.exists() else 'no such folder'}")
    with reading(path, "dataset folder"):
        for folders in ([path], [child for child in entries(path) if child.is_dir()]):
            for group in READERS:
                found = [(reader, folder) for folder in folders for reader in group if reader.recognises(folder)]
                if len(found) == 1:
                    return found[0][0](found[0][1], path.name)
                if found:
                    choices = some(f"{folder.name} ({reader.format})" for reader, folder in found)
                    raise UserError(f"{location}: it holds several datasets: {choices}. Give the path of one.")
        if ImageFolder.recognises(path):
            return ImageFolder(path, path.name)
    readers: list[type[Dataset]] = [*(reader for group in READERS for reader in group), ImageFolder]
    expected = "; ".join(f"{reader.format}: {', '.join(reader.marks)}" for reader in readers)
    raise UserError(f"{location}: no dataset here or one level down. Expected {expected}.")
