"""The settings of training-time augmentation. All of it is off by default."""

from dataclasses import dataclass, fields
from typing import Annotated, Any

from pydantic import Field

from common.settings import setting

Scale = Annotated[float, Field(ge=0.1, le=4)]
Side = Annotated[int, Field(ge=0, le=4096)]


@dataclass(frozen=True)
class AugmentationConfig:
    """What happens to a training image besides the random flip. It applies to both domains."""

    colour_jitter: float = setting(
        0.0, "change each training image's brightness, contrast and saturation by up to this share", ge=0, le=1
    )
    hue_jitter: float = setting(
        0.0, "turn each training image's hues by up to this share of the colour circle", ge=0, le=0.5
    )
    erasing: float = setting(
        0.0, "the chance that a rectangle is erased from a person, or from an image without boxes", ge=0, le=1
    )
    scale_range: tuple[Scale, Scale] = setting(
        (1.0, 1.0), "scale each training image by a random factor between these two"
    )
    crop_size: tuple[Side, Side] = setting(
        (0, 0), "train on crops of this height and width, around people where they are known; 0 keeps the whole side"
    )
    mosaic: bool = setting(False, "fill each training image with tight crops around people from many images")
    mosaic_share: float = setting(
        1.0, "with --mosaic, the share of training images that are mosaics; the others are single crops", gt=0, le=1
    )

    @property
    def augments(self) -> bool:
        """Whether any augmentation is switched on."""
        return any(getattr(self, field.name) != field.default for field in fields(AugmentationConfig))


# A method's `recipe` can return these. They leave the geometry to the shared recipe.
STRONG_AUGMENTATION: dict[str, Any] = {"colour_jitter": 0.4, "hue_jitter": 0.02, "erasing": 0.5}
