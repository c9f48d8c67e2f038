"""Casting people into frames, and writing a domain as a COCO dataset."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from common.data.builtin.people import Look, cast, draw_person, random_look
from common.data.builtin.places import DOMAINS, HEIGHT, WIDTH, Domain, draw_clutter, draw_street, photograph
from common.data.scenes import UNLABELLED
from common.runtime.progress import log

SPLITS = {"train": (110, 8), "test": (80, 6)}  # identities, and the appearances of each
PEOPLE_PER_FRAME = 5
QUERIES_PER_IDENTITY = 2
BYSTANDER_CHANCE = 0.6


def render_dataset(name: str, root: Path, seed: int, splits: dict[str, tuple[int, int]] = SPLITS) -> None:
    """Write train.json, test.json and their images into `root`. The same seed always gives the same files."""
    log.info("Rendering %s", name)
    domain = DOMAINS[name]
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    streets = [draw_street(domain, rng) for _ in domain.tints]
    looks = cast(sum(count for count, _ in splits.values()), rng)
    first = 0
    for split, (count, appearances) in splits.items():
        (root / split).mkdir(parents=True)
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for appearance in range(appearances):  # each pass shows every identity once
            order = first + rng.permutation(count)
            for group in np.array_split(order, max(count // PEOPLE_PER_FRAME, 1)):
                camera = int(rng.integers(len(streets)))
                people = [(identity, looks[identity]) for identity in group.tolist()]
                if rng.random() < BYSTANDER_CHANCE:
                    people.append((UNLABELLED, random_look(rng)))
                scene, boxes = _compose(streets[camera], domain, [look for _, look in people], rng)
                file_name = f"{split}/{len(images):04d}.jpg"
                photograph(scene, domain, camera, rng).save(root / file_name, quality=90)
                for (identity, _), box in zip(people, boxes, strict=True):
                    annotation = {"image_id": len(images), "category_id": 1, "bbox": box, "person_id": identity}
                    annotations.append({"id": len(annotations), **annotation})
                images.append({"id": len(images), "file_name": file_name, "camera": camera})
            if appearance < QUERIES_PER_IDENTITY:
                queries = [person["id"] for person in annotations if person["person_id"] != UNLABELLED]
        file = {
            "info": {"synthetic": True},
            "categories": [{"id": 1, "name": "person"}],
            "images": images,
            "annotations": annotations,
            **({"queries": queries} if split == "test" else {}),
        }
        (root / f"{split}.json").write_text(json.dumps(file))
        first += count


def _compose(
    street: Image.Image, domain: Domain, looks: list[Look], rng: np.random.Generator
) -> tuple[Image.Image, list[list[int]]]:
    """Return a frame with these people, and their boxes as x, y, w, h."""
    pan = int(rng.integers(street.width - WIDTH))
    image = street.crop((pan, 0, pan + WIDTH, HEIGHT))
    for _ in range(3):
        draw_clutter(image, int(rng.integers(WIDTH)), int(rng.integers(85, 125)), int(rng.integers(35, 80)), rng)
    lanes = (rng.permutation(len(looks)) + 0.5 + rng.uniform(-0.35, 0.35, len(looks))) * WIDTH / len(looks)
    nearness = rng.random(len(looks))
    boxes: list[list[int]] = [[] for _ in looks]
    for index in np.argsort(nearness):  # the near hide the far
        person = draw_person(looks[index], round(np.interp(nearness[index], (0, 1), domain.heights)), rng)
        x = int(np.clip(lanes[index] - person.width / 2, 0, WIDTH - person.width))
        y = round(105 + 50 * nearness[index]) - person.height
        image.paste(person, (x, y), person)
        boxes[index] = [x, y, person.width, person.height]
    for _ in range(2):  # these stand in front, and hide legs
        draw_clutter(image, int(rng.integers(WIDTH)), HEIGHT, int(rng.integers(25, 55)), rng)
    return image, boxes
