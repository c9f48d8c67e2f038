"""The names that the released DAPS, DDAM-PS, FOUS and DSCA give to our detector's weights."""

import re
from typing import Any

# Inference never reads the memories, the discriminators, or DDAM-PS's mixer with its unused BN branch.
DROPPED = re.compile(
    r"roi_heads\.(reid_loss|memory|memory_hm|memory_source|memory_instance)\.|da_heads\.|IDM\.|.*\.BN_In\."
)
# Each pattern and its replacement is applied in turn to each key.
RENAMES = [
    (r"^module\.", ""),
    (r"^backbone\.conv1\.", "backbone.stem.0."),
    (r"^backbone\.bn1\.", "backbone.stem.1."),
    (r"^backbone\.layer1\.", "backbone.stages.0."),
    (r"^backbone\.layer2\.", "backbone.stages.1."),
    (r"^backbone\.layer3\.", "backbone.stages.2."),
    (r"^backbone\.att\.channelattention\.fc1\.", "transform.attention.squeeze."),
    (r"^backbone\.att\.channelattention\.fc2\.", "transform.attention.expand."),
    (r"^backbone\.att\.spatialattention\.conv1\.", "transform.attention.spatial."),
    (r"^rpn\.head\.conv\.(0\.0\.)?", "rpn.conv."),  # torchvision 0.9 has no "0.0"
    (r"^rpn\.head\.cls_logits\.", "rpn.objectness."),
    (r"^rpn\.head\.bbox_pred\.", "rpn.deltas."),
    (r"^roi_heads\.box_head\.layer4\.", "stage1.blocks."),
    (r"^roi_heads\.faster_rcnn_predictor\.cls_score\.", "scorer.classes."),
    (r"^roi_heads\.faster_rcnn_predictor\.bbox_pred\.", "scorer.deltas."),
    (r"^roi_heads\.reid_head\.layer4\.", "stage2.blocks."),
    (r"\.BN_S\.", ".source."),
    (r"\.BN_T\.", ".target."),
    (r"^roi_heads\.box_predictor\.bbox_pred\.", "refiner."),
    (r"^roi_heads\.embedding_head_class\.", "embedding.detection."),
    (r"^roi_heads\.embedding_head\.", "embedding."),
    (r"\.projectors\.feat_res4\.", ".shallow."),
    (r"\.projectors\.feat_res5\.", ".deep."),
    (r"\.rescaler\.", ".rescale."),
    (r"(refiner|shallow|deep)\.0\.", r"\1.linear."),
    (r"(refiner|shallow|deep)\.1\.", r"\1.norm."),
]
# These follow for one release alone: DDAM-PS has two NAEs, and DSCA's filter moves each stage's later blocks.
RELEASE_RENAMES: dict[str, list[tuple[str, Any]]] = {
    "ddam": [(r"^embedding\.(?!detection)", "embedding.reid.")],
    "dsca": [
        (r"^(backbone\.stages\.\d)\.([2-9])\.", lambda match: f"{match[1]}.{int(match[2]) + 1}."),
        (r"\.AdaptiveFilter\.", ".2."),
    ],
}


def our_key(key: str, method: str) -> str | None:
    """Return our name for a key of the release `method`, or None if inference does not need it."""
    if DROPPED.match(key.removeprefix("module.")):
        return None
    for pattern, replacement in RENAMES + RELEASE_RENAMES.get(method, []):
        key = re.sub(pattern, replacement, key)
    return key
