"""The papers' qualitative figure: each query, and its best matches in green if right and red if wrong."""

from pathlib import Path

import numpy as np

from benchmarks.rendering import pictures
from common.data.images import read_image
from common.data.scenes import Protocol
from common.evaluation.predictions import Predictions
from common.evaluation.search import Search
from common.runtime.errors import UserError

QUERIES, MATCHES = 4, 4


def draw_matches(models: list[Predictions], protocol: Protocol, cbgm: bool, failures: bool, path: Path) -> None:
    """A row for each query and model. The queries are spread evenly over all, or over the first model's failures."""
    searches = [(predictions.origin, Search(predictions, protocol, cbgm)) for predictions in models]
    precisions, ranks = searches[0][1].score()
    eligible = np.flatnonzero(~np.isnan(precisions) & (ranks > failures))
    if not len(eligible):
        raise UserError(f"{path}: every query's first match is right, so there is no failure to draw")
    rows = []
    for index in eligible[np.unique(np.linspace(0, len(eligible) - 1, QUERIES).astype(int))]:
        query = protocol.queries[index]
        for name, search in searches:
            boxes = [pictures.Box(query.box, pictures.QUERY)]
            row = [pictures.tile(read_image(query.frame.path), boxes, f"query {index}\n{name}", close_up=True)]
            for rank, (found, similarity, right) in enumerate(search.best(index, MATCHES), 1):
                frame = protocol.scenes[search.detections.images[found]].frame
                boxes = [
                    pictures.Box(search.detections.boxes[found].tolist(), pictures.RIGHT if right else pictures.WRONG)
                ]
                caption = f"{rank}. {'right' if right else 'wrong'}, {similarity:.2f}\n{frame.name}"
                row.append(pictures.tile(read_image(frame.path), boxes, caption, close_up=True))
            rows.append(row)
    pictures.save_sheet(rows, path)
