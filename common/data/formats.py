"""Recognising a dataset from its folder's layout."""

from pathlib import Path

from common.data import builtin
from common.data.coco import COCO
from common.data.cuhk_sysu import CUHKSYSU
from common.data.dataset import Dataset
from common.data.prw import PRW
from common.errors import UserError, reading, some

READERS = (CUHKSYSU, PRW, COCO)


def open_dataset(location: str | Path) -> Dataset:
    """The dataset in a folder, or one level below it as archives unpack, or a built-in one by name."""
    if location in builtin.PAIR:
        return COCO(builtin.folder(str(location)), str(location))
    folder = Path(location).expanduser().resolve()
    if not folder.is_dir():
        raise UserError(f"{location}: {'not a folder' if folder.exists() else 'no such folder'}")
    with reading(folder, "dataset folder"):
        found = _recognise(folder) or [match for child in sorted(folder.iterdir()) for match in _recognise(child)]
    if len(found) > 1:
        choices = some(f"{root.name} ({reader.format})" for reader, root in found)
        raise UserError(f"{location}: it holds several datasets: {choices}. Give the folder of one.")
    if not found:
        expected = "; ".join(f"{reader.format}: {', '.join(reader.marks)}" for reader in READERS)
        raise UserError(f"{location}: no dataset here or one level down. Expected {expected}.")
    reader, root = found[0]
    return reader(root, folder.name)


def _recognise(folder: Path) -> list[tuple[type[Dataset], Path]]:
    return [(reader, folder) for reader in READERS if any((folder / mark).exists() for mark in reader.marks)]
