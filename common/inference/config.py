"""The public detector's settings. They stand apart so that `--help` needs no torch."""

from dataclasses import dataclass

from common.settings import setting

LOWEST_SCORE = 0.05  # the cache keeps every person who scores more, so a higher limit needs no new pass


@dataclass(frozen=True)
class PublicDetectorConfig:
    detector: str = setting(
        "facebook/detr-resnet-50",
        "the public detector: a Hugging Face name or a local folder that AutoModelForObjectDetection can load",
    )
    detector_short_side: int = setting(
        432, "images are resized to this short side for the public detector, unless its size is fixed", ge=32, le=4096
    )
    detector_min_score: float = setting(
        0.5, "the public detector's people count if they score more than this", ge=LOWEST_SCORE, lt=1
    )
    detector_nms: float = setting(
        0.6, "of two of the public detector's boxes with an IoU over this, only the better is kept", gt=0, le=1
    )
