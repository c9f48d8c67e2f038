"""Formats that keep a dataset's annotations in one file, or in one for each split: COCO and CSV."""

import os
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable
from functools import cache, cached_property, wraps
from pathlib import Path
from typing import ClassVar

from common.data.formats.image_search import ImageSearch
from common.data.formats.scene_list import SceneList
from common.data.formats.vocabulary import split_of_file, split_of_folder, splits_in_use
from common.data.listing import IMAGE_SUFFIXES, files, subfolders
from common.runtime.errors import UserError, reading, some

ANNOTATION_FOLDERS = ("annotations", "annotation", "coco", "labels")


def once_per_file[Reader, Result](method: Callable[[Reader, Path], Result]) -> Callable[[Reader, Path], Result]:
    """Keep a method's result for each file in the reader itself, so that it is freed with the reader."""

    @wraps(method)
    def cached(reader: Reader, path: Path) -> Result:
        results = vars(reader).setdefault(f"_results_of_{method.__name__}", {})
        if path not in results:
            results[path] = method(reader, path)
        return results[path]

    return cached


class AnnotationFiles(SceneList):
    """Finds such a format's files, the split that each stands for, and the images that they name."""

    suffixes: ClassVar[tuple[str, ...]]

    @classmethod
    @abstractmethod
    def resembles(cls, path: Path) -> bool:
        """Say cheaply whether a file is meant as annotations. A damaged one must pass, so that its fault is named."""

    @abstractmethod
    def image_names(self, path: Path) -> list[str]:
        """List the images that a file names, with forward slashes."""

    def has_boxes(self, path: Path) -> bool:
        """Say cheaply whether a file has boxes. The test split of a challenge often has none."""
        return True

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        return bool(cls._candidates(folder))

    @classmethod
    def _candidates(cls, folder: Path) -> list[Path]:
        """List the annotation files in the folder, or else in its annotations folder, or else in its splits'."""

        def with_annotation_folders(parent: Path) -> list[Path]:
            return [parent, *(child for child in subfolders(parent) if child.name.lower() in ANNOTATION_FOLDERS)]

        splits = [child for child in subfolders(folder) if split_of_folder(child.name)]
        for places in (
            [folder],
            with_annotation_folders(folder)[1:],
            [place for split in splits for place in with_annotation_folders(split)],
        ):
            paths = [path for place in places for path in files(place, *cls.suffixes)]
            if paths := [path for path in paths if path.stem.lower() in ("train", "test") or cls.resembles(path)]:
                return paths
        return []

    @cached_property
    def _all_files(self) -> list[Path]:
        with reading(self.root, "dataset folder"):
            if self.file is None:
                return self._candidates(self.root)
            # Naming train.json or test.json names the pair.
            pair = [self.file.with_stem("train"), self.file.with_stem("test")]
            return pair if self.file in pair and all(path.is_file() for path in pair) else [self.file]

    @cached_property
    def annotation_files(self) -> dict[str | None, Path]:
        """The files to read, under "train" and "test", or one file without a split under None."""
        paths = self._all_files
        names = {path: self._split_and_rest(path) for path in paths}
        if len(paths) == 1:
            # A lone export of a training subset is all that there is, so it is split like a file of any other name.
            split = "train" if paths[0].stem.lower() == "train" else "test" if names[paths[0]][0] == "test" else None
            return {split: paths[0]}
        by_split: dict[str, list[Path]] = defaultdict(list)
        for path in self._family(names):
            by_split[names[path][0] or ""].append(path)
        if "val" in by_split and not any(map(self.has_boxes, by_split.get("test", []))):
            by_split.pop("test", None)
        in_use: dict[str, str | None] = dict(splits_in_use(set(by_split))) or {"": None}
        chosen = {use: self._preferred(by_split[split], names) for split, use in in_use.items()}
        if "val" in in_use:
            self.omissions.remarks.add(f"It has no labelled test split, so {self._short(chosen['test'])} is scored.")
        for path in paths:
            if path not in chosen.values():
                cause = f"annotations besides {some(map(self._short, chosen.values()))}"
                self.omissions.note("files", cause, self._short(path))
        return chosen

    def _split_and_rest(self, path: Path) -> tuple[str | None, str]:
        split, rest = split_of_file(path.stem)
        folders = path.relative_to(self.root).parts[:-1]
        return split or (split_of_folder(folders[0]) if folders else None), rest

    def _family(self, names: dict[Path, tuple[str | None, str]]) -> list[Path]:
        """Keep the files that belong together, as train_half and val_half do, if some make a pair to score."""
        splits_by_rest = defaultdict(set)
        for path, (split, rest) in names.items():
            if split in ("train", "trainval") or (split and self.has_boxes(path)):
                splits_by_rest[rest].add(split)
        whole = {rest for rest, splits in splits_by_rest.items() if len(splits_in_use(splits)) == 2}
        if "" in whole:
            whole = {""}
        return [path for path, (_, rest) in names.items() if rest in whole or not whole]

    def _preferred(self, paths: list[Path], names: dict[Path, tuple[str | None, str]]) -> Path:
        """Choose among one split's files: train.json goes before instances_train.json, and that before the rest."""
        plainest = [path for path in paths if names[path][0] and not names[path][1]]
        instances = [path for path in paths if names[path][1].startswith("instances")]
        paths = plainest or instances or paths
        if len(paths) > 1:
            raise UserError(
                f"{self.root}: it holds {some(map(self._short, paths))}. Give the path of one, or move the others away."
            )
        return paths[0]

    def _short(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    @cached_property
    def _search(self) -> ImageSearch:
        return ImageSearch(self.root.parent if self.root.name.lower() in ANNOTATION_FOLDERS else self.root)

    @once_per_file
    def image_paths(self, path: Path) -> dict[str, Path]:
        """Return where each image is that an annotation file names."""
        names = self.image_names(path)
        with reading(self.root, "dataset folder"):
            return dict(zip(names, self._search.find(names, path), strict=True))

    def survey(self) -> None:
        real_folder = cache(os.path.realpath)
        used: set[Path] = set()
        named: dict[Path, str] = {}
        try:
            for file in self._all_files:
                images = [Path(real_folder(path.parent), path.name) for path in self.image_paths(file).values()]
                named |= dict.fromkeys(images, self._short(file))
                used.update(images if file in self.annotation_files.values() else [])
        except UserError:
            return  # A file that the job needs has been read, and its fault named. This one may stay unread.
        self.omissions.images_named = len(named)
        # Files for splits, or one that the user named, may well pick a few frames out of many.
        suspect = self.file is None and None in self.annotation_files
        hint = ""
        if suspect:
            hint = f"; if that is meant, give the path of {self._short(self.annotation_files[None])} itself"
        with reading(self.root, "dataset folder"):
            if self.file:  # it may lie anywhere, so only its images' own folders are looked at
                folders = sorted(filter(Path.is_dir, {path.parent for path in named}))
                present = [path for folder in folders for path in files(folder, *IMAGE_SUFFIXES)]
            else:
                present = self._search.images
        for path in present:
            real = Path(real_folder(path.parent), path.name)
            if real not in named:
                self.omissions.note("images", f"not in the annotations{hint}", path, suspect=suspect)
            elif real not in used:
                self.omissions.note("images", f"only in {named[real]}, which is not used", path)
