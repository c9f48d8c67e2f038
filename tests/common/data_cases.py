"""One made-up clip, written in the layouts of many tools.

It has ten frames of 96x64. Persons 1 and 2 are in the first six, and persons 3 and 4 in the last four.
"""

import json
import zlib

import numpy as np
from PIL import Image

from common.evaluation.predictions import Predictions

FRAMES, TRAIN, TEST = range(10), range(6), range(6, 10)
PERSON = [{"id": 1, "name": "person"}]


def people(frame):
    """Return each person's identity and box, as x, y, w, h."""
    first = 1 if frame in TRAIN else 3
    return [(first, [5 + 3 * frame, 8, 10, 28]), (first + 1, [81 - 3 * frame, 24, 10, 28])]


def write_image(path, size=(96, 64), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(zlib.crc32(str(path).encode())).integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    Image.fromarray(pixels).save(path, **options)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def write_coco(path, folder, frames=FRAMES, name="{}.jpg", identity=None, image=None, extra=(), **keys):
    """Write a COCO file and its images, which go into `folder` whatever folder `name` has.

    `identity` and `image` give the keys to add for a person and for a frame. `extra` annotations go into every frame.
    """
    identity = identity or (lambda person: {"person_id": person})
    images, annotations = [], []
    for frame in frames:
        write_image(folder / name.format(frame).replace("\\", "/").rpartition("/")[2])
        entry = {"id": frame, "file_name": name.format(frame), "width": 96, "height": 64}
        images.append(entry | (image(frame) if image else {}))
        for annotation in [*({"bbox": box} | identity(person) for person, box in people(frame)), *extra]:
            annotations.append({"id": len(annotations), "image_id": frame, "category_id": 1} | annotation)
    write(path, json.dumps({"images": images, "annotations": annotations, "categories": PERSON} | keys))


def write_mot(folder, frames=FRAMES, name="{:06d}.jpg", first=1, tail="1,1,1", extra=(), truth=True):
    """Write a sequence whose files count from `first`. `extra` rows, less their frame, go into every frame."""
    rows = []
    for index, frame in enumerate(frames):
        write_image(folder / "img1" / name.format(first + index))
        rows += [f"{index + 1},{person},{x},{y},{w},{h},{tail}" for person, (x, y, w, h) in people(frame)]
        rows += [f"{index + 1},{row}" for row in extra]
    if truth:
        write(folder / "gt/gt.txt", "\n".join(rows) + "\n")


def write_csv(path, folder, header, row, frames=FRAMES):
    """Write a table and its images. `row` makes a line from the image's name, the identity and x, y, w, h."""
    for frame in frames:
        write_image(folder / f"{frame}.jpg")
    lines = [row(f"{frame}.jpg", person, *box) for frame in frames for person, box in people(frame)]
    write(path, "\n".join([header, *lines]))


def write_people_files(root):
    """Write the folder `shop` in the format of the guide's example reader."""
    for frame in FRAMES:
        write_image(root / f"shop/door/{frame:04d}.jpg")
        lines = [f"{person} {x} {y} {x + w} {y + h}\n" for person, (x, y, w, h) in people(frame)]
        write(root / f"shop/door/{frame:04d}.people", "".join(lines))
    return root / "shop"


def perfect_predictions(protocol, also=()):
    """Detect every true box, with an embedding for each identity, and the boxes `also` in every image."""
    codes = {query.identity: code for code, query in enumerate(protocol.queries, 1)}
    rows = [
        (image, box, codes.get(identity, 0), confidence)
        for image, scene in enumerate(protocol.scenes)
        for box, identity, confidence in [
            *((box, identity, 0.9) for box, identity in zip(scene.boxes, scene.identities.tolist(), strict=True)),
            *((box, None, 1.0) for box in also),
        ]
    ]
    images, boxes, owners, scores = map(np.array, zip(*rows, strict=True))
    vectors = np.eye(len(codes) + 1, dtype=np.float32)
    names = np.array([scene.frame.name for scene in protocol.scenes])
    return Predictions(names, images, boxes.astype(np.float32), scores, vectors[owners], vectors[1:])
