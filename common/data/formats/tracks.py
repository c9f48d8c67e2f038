"""How far a track's number holds. Trackers and annotation tools count afresh in each recording."""

from collections import Counter
from collections.abc import Collection, Hashable

from common.data.omissions import Omissions


def track_scope(image_name: str, camera: str | None, video: str | None) -> str:
    """Name the footage within which one track number is one person: the video, or else the image's folder.

    Data that states cameras but no videos was put together across cameras, so there a number holds throughout.
    """
    return video or ("" if camera else image_name.rpartition("/")[0])


def remark_on_tracks(sightings: Collection[tuple[str, str | None, Hashable]], omissions: Omissions) -> None:
    """Name both readings if a track's number recurs. `sightings` has each distinct scope, camera and number."""
    scopes = Counter(track for _, track in {(scope, track) for scope, _, track in sightings})
    if any(count > 1 for count in scopes.values()):
        omissions.remarks.add(
            "Some track numbers recur in several videos or folders, and are taken for different people there. "
            "If each number is one person everywhere, rename the field to person_id."
        )
    elif len(sightings) > len(scopes):
        omissions.remarks.add(
            "Some track numbers recur in several cameras, and are taken for one person each. "
            "If each camera counts afresh, give every image a video_id."
        )
