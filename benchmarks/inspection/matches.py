"""The papers' qualitative figure: each query, and its best matches in green if right and red if wrong."""

from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.rendering import pictures
from common.data.images import read_image
from common.data.scenes import Frame, Protocol
from common.evaluation.predictions import Predictions
from common.evaluation.search import Search
from common.runtime.errors import UserError

QUERIES, MATCHES = 4, 4


class NothingToDrawError(UserError):
    """The model or the data has no case of what a picture would show."""


def draw_matches(models: list[Predictions], protocol: Protocol, cbgm: bool, failures: bool, path: Path) -> None:
    """Draw a row for each of a few queries and for each model.

    With `failures`, the queries are taken from those whose first match is wrong under the first model, and each
    row ends with the true match that should have come first.
    """
    searches = [Search(predictions, protocol, cbgm) for predictions in models]
    scores = searches[0].score()
    eligible = ~np.isnan(scores.ap)
    if failures:
        eligible &= scores.rank > 1
    if not eligible.any():
        raise NothingToDrawError(f"{path}: every query's first match is right, so there is no failure to draw")
    queries = pictures.spread(np.flatnonzero(eligible).tolist(), QUERIES)
    pictures.save_sheet([_row(search, query, failures) for query in queries for search in searches], path)


def _row(search: Search, index: int, with_true_match: bool) -> list[Image.Image]:
    protocol, detections = search.protocol, search.detections
    query, ranking = protocol.queries[index], search.best(index, len(detections.scores))

    def match(rank: int, verdict: str, colour: str) -> Image.Image:
        row, similarity, _ = ranking[rank - 1]
        frame = protocol.scenes[detections.images[row]].frame
        return _close_up(frame, detections.boxes[row], colour, f"{rank}. {verdict}, {similarity:.2f}\n{frame.name}")

    tiles = [_close_up(query.frame, np.array(query.box), pictures.QUERY, f"query {index}\n{search.predictions.origin}")]
    for rank, (_, _, right) in enumerate(ranking[:MATCHES], 1):
        tiles.append(match(rank, "right", pictures.RIGHT) if right else match(rank, "wrong", pictures.WRONG))
    if not with_true_match:
        return tiles
    if first_right := next((rank for rank, (_, _, right) in enumerate(ranking, 1) if right), None):
        return [*tiles, match(first_right, "the first true match", pictures.MISSED)]
    entry = protocol.match_query.searchsorted(index)
    frame = protocol.scenes[protocol.match_image[entry]].frame
    caption = f"a true match; none was detected\n{frame.name}"
    return [*tiles, _close_up(frame, protocol.match_box[entry], pictures.MISSED, caption)]


def _close_up(frame: Frame, box: np.ndarray, colour: str, caption: str) -> Image.Image:
    return pictures.tile(read_image(frame.path), [pictures.Box(box.tolist(), colour)], caption, close_up=True)
