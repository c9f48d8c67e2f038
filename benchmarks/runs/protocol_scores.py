"""A record's scores, under its own protocol and under the others that the same predictions can answer."""

from contextlib import suppress

from benchmarks.runs.fingerprints import fingerprint, protocol_parts
from benchmarks.runs.records import Evaluation, Metrics, ProtocolScores
from benchmarks.runs.scoring import Scoring, by_identity
from common.data.dataset import Dataset
from common.data.protocols import CROSS_TIME
from common.data.scenes import Protocol
from common.data.validation import VALIDATION
from common.evaluation.metrics import Scores, score
from common.evaluation.predictions import Predictions
from common.runtime.errors import UserError

# These differ only in the images that they leave out of each query's gallery.
RELATED_PROTOCOLS = ("all-cameras", "cross-camera", CROSS_TIME)


def summarise(
    scores: Scores, protocol: Protocol, scoring: Scoring, precision: str, bn_branch: str
) -> tuple[Metrics, Evaluation]:
    """Return what a record keeps of the scores."""
    identity_queries, identity_ap = by_identity(protocol, scores)
    return Metrics(**scores.metrics), Evaluation(
        protocol=protocol.name,
        queries=len(protocol.queries) - scores.queries_left_out,
        queries_left_out=scores.queries_left_out,
        true_boxes=scoring.true_boxes,
        cbgm=scoring.cbgm,
        precision=precision,
        bn_branch=bn_branch,
        identity_queries=identity_queries,
        identity_ap=identity_ap,
        gallery_map=scores.gallery_map,
    )


def score_other_protocols(
    predictions: Predictions, target: Dataset, protocol: Protocol, evaluation: Evaluation
) -> dict[str, ProtocolScores]:
    """Score predictions that were made for `protocol` under each related one that the target has."""
    if protocol.name == VALIDATION:  # such a run must not read the test split
        return {}
    scoring, results = Scoring(None, evaluation.true_boxes, evaluation.cbgm), {}
    for name in RELATED_PROTOCOLS:
        other = None
        with suppress(UserError):  # the data may have no cameras or no times
            other = target.protocol(name) if name != protocol.name else None
        if other and (other.frames, other.queries) == (protocol.frames, protocol.queries):
            scores = score(predictions, other, scoring.cbgm, gallery_sizes=True)
            metrics, details = summarise(scores, other, scoring, evaluation.precision, evaluation.bn_branch)
            results[name] = ProtocolScores(metrics=metrics, evaluation=details, test=fingerprint(protocol_parts(other)))
    return results
