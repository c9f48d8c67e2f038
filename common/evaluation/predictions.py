"""The predictions file: an .npz without pickles, which any code can write."""

import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from common.data.scenes import Query
from common.runtime.errors import UserError, reading
from common.runtime.files import atomic_write, check_format_version
from common.runtime.progress import log

FORMAT_VERSION = 1
MAX_BYTES = 2**33
SEARCH_MIN_SCORE = 0.5  # a search ranks only the detections that score this much
LENGTH_TOLERANCE = 0.02  # rounding to bfloat16 stays within it
# Each array's kinds of number, and its shape. A letter stands for one length throughout.
LAYOUT: dict[str, tuple[str, tuple[str | int, ...]]] = {
    "image_names": ("US", ("I",)),
    "image_index": ("iu", ("D",)),
    "boxes": ("fiu", ("D", 4)),
    "scores": ("fiu", ("D",)),
    "embeddings": ("f", ("D", "E")),
    "query_embeddings": ("f", ("Q", "E")),
    "context_index": ("iu", ("C",)),
    "context_embeddings": ("f", ("C", "E")),
}
KINDS = {"US": ("text", str), "iu": ("integers", np.int64), "f": ("floats", np.float32), "fiu": ("numbers", np.float32)}


@dataclass(frozen=True)
class Predictions:
    """A model's detections in the test images, and its embeddings of the queries. `LAYOUT` has the shapes."""

    image_names: np.ndarray
    image_index: np.ndarray  # each detection's image
    boxes: np.ndarray
    scores: np.ndarray
    embeddings: np.ndarray
    query_embeddings: np.ndarray
    context_index: np.ndarray | None = None  # each context person's query; the most confident come first
    context_embeddings: np.ndarray | None = None
    true_boxes: bool = False
    normalised: bool = False  # whether loading scaled the embeddings to unit length
    origin: str = "the predictions"  # for messages

    def narrowed(self, every: list[Query], wanted: list[Query]) -> "Predictions":
        """Cut predictions for `every` query down to those `wanted`."""
        position = {(query.frame, query.box): row for row, query in enumerate(every)}
        rows = [position.get((query.frame, query.box), -1) for query in wanted]
        if len(self.query_embeddings) != len(every) or -1 in rows:
            raise UserError(f"{self.origin}: it does not have embeddings for this protocol's {len(wanted):,} queries")
        return self.with_queries(np.array(rows))

    def with_queries(self, rows: np.ndarray) -> "Predictions":
        """Keep only these queries, in this order, with their context."""
        narrowed = replace(self, query_embeddings=self.query_embeddings[rows])
        if self.context_index is None or self.context_embeddings is None:
            return narrowed
        queries, people = np.nonzero(rows[:, None] == self.context_index)
        return replace(narrowed, context_index=queries, context_embeddings=self.context_embeddings[people])

    def save(self, path: Path) -> None:
        arrays = {key: array for key in LAYOUT if (array := getattr(self, key)) is not None}
        with atomic_write(path) as file:
            np.savez(file, format_version=FORMAT_VERSION, true_boxes=self.true_boxes, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Predictions":
        with reading(path, "predictions file (.npz)"):
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                    raise UserError(f"{path}: its arrays are over the limit of 8 GiB")
            with np.load(path, allow_pickle=False) as file:
                check_format_version(path, int(file.get("format_version", 1)), FORMAT_VERSION)
                context = any(key.startswith("context_") for key in file)
                keys = [key for key in LAYOUT if context or not key.startswith("context_")]
                if missing := [key for key in keys if key not in file]:
                    raise ValueError(f"it lacks {', '.join(missing)}")
                arrays = _checked({key: file[key] for key in keys})
                true_boxes = bool(file.get("true_boxes", False))
        return cls(**arrays, true_boxes=true_boxes, normalised=_normalise(arrays, path), origin=str(path))


def _normalise(arrays: dict[str, np.ndarray], path: Path) -> bool:
    """Scale raw embeddings to unit length in place, and say whether the gallery's needed it.

    Similarity is a dot product. It ranks by likeness only if the gallery's lengths are all equal, or are weights for
    the detections' confidence, as SeqNet's and ours are. Other lengths would put the longest vectors first.
    """
    lengths, scores = _lengths(arrays["embeddings"]), arrays["scores"]
    counted = (lengths > 0) & (scores >= SEARCH_MIN_SCORE)
    raw = False
    if not (_all_equal(lengths[counted]) or _all_equal(lengths[counted] / scores[counted])):
        shortest, longest = lengths[counted].min(), lengths[counted].max()
        raw = bool(shortest < SEARCH_MIN_SCORE - LENGTH_TOLERANCE or longest > 1 + LENGTH_TOLERANCE)
        log.warning(
            "%s: the embeddings' lengths run from %.3g to %.3g and do not follow the scores. %s",
            *(path, shortest, longest),
            "They were scaled to unit length, so similarity is the cosine."
            if raw
            else "They are taken for confidence weights, and kept. Scale them to unit length if they are not.",
        )
    if raw:
        arrays["embeddings"] /= np.where(lengths > 0, lengths, 1)[:, None]
    # A query's length changes no ranking of its own, but context matching compares it with other people's.
    for key in arrays.keys() & {"query_embeddings", "context_embeddings"}:
        lengths = _lengths(arrays[key])
        if not _all_equal(np.append(lengths[lengths > 0], 1)):
            arrays[key] /= np.where(lengths > 0, lengths, 1)[:, None]
    return raw


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))


def _all_equal(values: np.ndarray) -> bool:
    return not len(values) or bool(values.max() <= (1 + LENGTH_TOLERANCE) * values.min())


def _checked(arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Convert the arrays to the types that scoring uses, and refuse any that departs from `LAYOUT`."""
    lengths: dict[str | int, int] = {4: 4}
    checked: dict[str, Any] = {}
    for key, array in arrays.items():
        kinds, shape = LAYOUT[key]
        description, dtype = KINDS[kinds]
        if array.size and array.dtype.kind not in kinds:
            raise ValueError(f"{key} holds {array.dtype}, not {description}")
        expected = tuple(lengths.get(name, name) for name in shape)
        if array.ndim != len(shape) or any(
            lengths.setdefault(name, length) != length for name, length in zip(shape, array.shape, strict=True)
        ):
            raise ValueError(f"{key} has shape {array.shape}, not ({', '.join(map(str, expected))})")
        with np.errstate(over="ignore"):
            checked[key] = array.astype(dtype, copy=False)
        if dtype is np.float32 and not np.isfinite([checked[key].min(initial=0), checked[key].max(initial=0)]).all():
            raise ValueError(f"{key} holds NaN or infinity")
    for key, length in (("image_index", lengths["I"]), ("context_index", lengths["Q"])):
        if key in checked and (stray := checked[key][(checked[key] < 0) | (checked[key] >= length)]).size:
            raise ValueError(f"{key} holds {stray[0]}, outside 0 to {length - 1}")
    if (checked["boxes"][:, 2:] < checked["boxes"][:, :2]).any():
        raise ValueError("boxes must be x1, y1, x2, y2, but one has x2 < x1 or y2 < y1")
    return checked
