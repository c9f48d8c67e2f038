"""The identities of a COCO file, which has no standard field for them."""

from common.data.formats.coco_json import IDENTITY_FIELDS, Annotation, CocoFile, Id, Image
from common.data.formats.tracks import remark_on_tracks, track_scope
from common.data.formats.vocabulary import NUMBERED_PERSON, TRACK_FIELDS, plain
from common.data.listing import natural
from common.data.omissions import Omissions
from common.data.scenes import UNLABELLED

LARGEST_IDENTITY = 2**62


class Identities:
    """Chooses the field that holds a file's identities, and gives each identity an integer.

    Args:
        file: The parsed file.
        people: Its annotations of people, by the id of their image.
        first: Where the numbering starts, unless the file's identities are integers that can stay as they are.
        omissions: Takes the remarks on what was chosen.
    """

    def __init__(self, file: CocoFile, people: dict[Id, list[Annotation]], first: int, omissions: Omissions) -> None:
        filled = {person.identity_field for group in people.values() for person in group}
        self._field = next((field for field in IDENTITY_FIELDS if field in filled), None)
        self._by_category = {
            category: int(match[1])
            for category, name in file.categories.items()
            if (match := NUMBERED_PERSON.fullmatch(plain(name)))
        }
        sightings = {
            (self._scope(image), image.camera, identity)
            for image in file.images
            for person in people.get(image.id, [])
            if (identity := self._as_written(person)) is not None
        }
        if sightings and self._field != "person_id":
            omissions.remarks.add(f"Identities are read from the field '{self._field or 'category_id'}'.")
        if self._field in TRACK_FIELDS:
            remark_on_tracks(sightings, omissions)

        keys = {(scope, identity) for scope, _, identity in sightings}
        self._numbers = {key: key[1] for key in keys if isinstance(key[1], int) and key[1] < LARGEST_IDENTITY}
        if self._field in TRACK_FIELDS or len(self._numbers) < len(keys):
            ordered = sorted(keys, key=lambda key: (natural(key[0]), natural(str(key[1]))))
            self._numbers = {key: number for number, key in enumerate(ordered, first)}

    def of(self, image: Image, person: Annotation) -> int:
        identity = self._as_written(person)
        return UNLABELLED if identity is None else self._numbers[self._scope(image), identity]

    def _scope(self, image: Image) -> str:
        return track_scope(image.name, image.camera, image.video) if self._field in TRACK_FIELDS else ""

    def _as_written(self, person: Annotation) -> Id:
        if self._field is None:
            return self._by_category.get(person.category)
        return person.identity if person.identity_field == self._field else None
