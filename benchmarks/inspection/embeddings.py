"""A t-SNE of both domains' people, which shows whether the embedding tells people apart or only the domains."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.figure
import matplotlib.style
import numpy as np
from sklearn.manifold import TSNE

from benchmarks.inspection.matches import NothingToDrawError
from benchmarks.rendering import pictures, plots
from common.data.dataset import Dataset
from common.data.scenes import UNLABELLED
from common.inference.passes import Inference
from common.inference.predictor import MIN_SCORE
from common.network.norm import Domain
from common.runtime.files import atomic_write

FRAMES, PEOPLE = 200, 1000  # at most, of each domain
COLOURED_IDENTITIES = 10  # of each domain
MARKERS = {"source": "o", "target": "^"}
COLOURS = {"source": "C0", "target": "C1"}


@dataclass(frozen=True)
class DomainSample:
    """Some people from a domain's training split."""

    domain: Domain
    label: str
    embeddings: np.ndarray  # (N, E)
    identities: np.ndarray  # (N,) UNLABELLED where none is known


def sample_domain(inference: Inference, dataset: Dataset, domain: Domain) -> DomainSample:
    """Embed the true boxes in frames from all over the training split or, if it has none, the detections."""
    scenes = [scene for scene in dataset.train_scenes() if len(scene.boxes)] if dataset.labelled else []
    if scenes := pictures.spread(scenes, FRAMES):
        branch = inference.detector.tested_with if domain == "target" else domain
        embeddings, kind = np.concatenate(inference.embed(scenes, branch)), "true boxes"
        identities = np.concatenate([scene.identities for scene in scenes])
    else:
        detections = inference.detect(pictures.spread(dataset.train_frames(), FRAMES), MIN_SCORE)
        embeddings = np.concatenate([people.embeddings[people.scores > MIN_SCORE] for people in detections])
        identities, kind = np.full(len(embeddings), UNLABELLED), "detections"
    rows = pictures.spread(range(len(embeddings)), PEOPLE)
    return DomainSample(domain, f"{domain}: {dataset.name}, {len(rows):,} {kind}", embeddings[rows], identities[rows])


def draw_embeddings(samples: list[DomainSample], path: Path) -> None:
    """Draw one t-SNE of all the samples, coloured by domain and, where identities are known, again by identity."""
    embeddings = np.concatenate([sample.embeddings for sample in samples])
    if len(np.unique(embeddings, axis=0)) < 4:
        raise NothingToDrawError(f"{path}: a t-SNE needs at least four different embeddings")
    tsne = TSNE(perplexity=min(30, (len(embeddings) - 1) / 3), metric="cosine", random_state=0)
    places = np.split(tsne.fit_transform(embeddings), np.cumsum([len(sample.embeddings) for sample in samples])[:-1])
    panels = 2 if any((sample.identities >= 0).any() for sample in samples) else 1
    with matplotlib.style.context(["default", plots.STYLE]):
        canvas = matplotlib.figure.Figure((5.5 * panels, 5.8), layout="constrained")
        by_domain = canvas.add_subplot(1, panels, 1, title="t-SNE by domain", xticks=[], yticks=[])
        for sample, points in zip(samples, places, strict=True):
            colour, marker = COLOURS[sample.domain], MARKERS[sample.domain]
            x, y = points.T
            by_domain.scatter(x, y, s=12, c=colour, marker=marker, alpha=0.7, linewidths=0, label=sample.label)
        if panels == 2:
            title = f"The same by identity: each domain's {COLOURED_IDENTITIES} commonest are in colour"
            _by_identity(canvas.add_subplot(1, 2, 2, title=title, xticks=[], yticks=[]), samples, places)
        canvas.legend(loc="outside lower center", frameon=False, markerscale=2)
        with atomic_write(path) as file:
            canvas.savefig(file, format="png", dpi=110)


def _by_identity(axes: Any, samples: list[DomainSample], places: list[np.ndarray]) -> None:
    # Matplotlib's 20 colours come in pairs of a dark and a light one. The target gets the dark ones.
    palette = matplotlib.colormaps["tab20"]
    for sample, points in zip(samples, places, strict=True):
        marker = MARKERS[sample.domain]
        axes.scatter(*points.T, s=6, color="0.9", marker=marker, linewidths=0, zorder=1)
        counts = Counter(sample.identities[sample.identities >= 0].tolist())
        for place, (identity, _) in enumerate(counts.most_common(COLOURED_IDENTITIES)):
            colour = palette(2 * place + (sample.domain == "source"))
            axes.scatter(*points[sample.identities == identity].T, s=20, color=colour, marker=marker, zorder=2)
