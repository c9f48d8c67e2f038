"""Reading experiments from TOML. A mistake is reported with its file, its row and its key."""

import difflib
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from benchmarks.experiments.schema import Claim, CostClaim, Experiment, PublishedClaim, RowEntry
from common.runtime.errors import UserError, reading, some

MAX_BYTES = 2**20
LISTS: dict[str, type[BaseModel]] = {
    "rows": RowEntry,
    "claims": Claim,
    "published_claims": PublishedClaim,
    "cost_claims": CostClaim,
}


def read_toml(path: Path) -> dict[str, Any]:
    with reading(path, "experiment file"):
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path}: it is over the limit of 1 MiB for an experiment file")
        text = path.read_text("utf-8-sig")
        try:
            return tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise UserError(f"{path}: {_place_of(error, text)}not valid TOML: {error}") from error


def _place_of(error: tomllib.TOMLDecodeError, text: str) -> str:
    """Return the row and the line of a syntax error, which TOML's own message gives by number alone."""
    if not (match := re.search(r"at line (\d+)", str(error))):
        return ""
    lines = text.split("\n")[: int(match[1])]
    headers = [line.replace(" ", "") for line in lines if line.lstrip().startswith("[")]
    in_row = bool(headers) and headers[-1].lstrip("[").startswith("rows")
    row = f"row {sum(header.startswith('[[rows]]') for header in headers)}, " if in_row else ""
    return f"{row}{lines[-1].strip()[:100]!r}: "


def parse_experiment(content: dict[str, Any], origin: str) -> Experiment:
    """Return the checked experiment in a TOML table. `origin` starts each message."""
    try:
        experiment = Experiment.model_validate(content)
    except ValidationError as error:
        # A misspelt key also makes the right one missing, and is the more useful of the two to hear about.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise UserError(f"{origin}: {_explain(dict(fault), content)}") from error
    _check_names(experiment, origin)
    return experiment


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest of the `known` words, or else lists them."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(word, choices, 1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from {some(choices, 100)}."


def _explain(fault: dict[str, Any], content: dict[str, Any]) -> str:
    """Return one of pydantic's faults in the file's own terms, such as 'row 2 ("Ours"), grid.radius: ...'."""
    path, places, allowed_keys = list(fault["loc"]), [], Experiment.model_fields
    if len(path) > 1 and path[0] in LISTS:
        section, index, *path = path
        entry = content[section][index] if isinstance(content[section][index], dict) else {}
        name = entry.get("label") or entry.get("method") or entry.get("text")
        place = f"{section.removesuffix('s').replace('_', ' ')} {index + 1}"
        places.append(f'{place} ("{name}")' if name else place)
        allowed_keys = LISTS[section].model_fields
    if path:
        places.append(".".join(key for key in path if isinstance(key, str)))
    match fault["type"]:
        case "value_error":  # from a row's own check, whose message starts with the key
            return ", ".join([*places, fault["msg"].removeprefix("Value error, ")])
        case "extra_forbidden":
            cause = (
                f"there is no such key. {suggestion(path[-1], allowed_keys)} A method's settings go under `settings`."
            )
        case "missing":
            cause = "this key is missing"
        case _:
            cause = f"{fault['msg']}, not {fault['input']!r:.80}"
    return f"{', '.join(places)}: {cause}"


def _check_names(experiment: Experiment, origin: str) -> None:
    """Check that each row has a name of its own, and that claims and the baseline use only those names."""
    rows: dict[tuple[str, str | None], int] = {}
    for variant in experiment.variants:
        assert variant.entry is not None
        if (first := rows.setdefault((variant.name, variant.only), variant.entry)) != variant.entry:
            place = experiment.describe_entry(variant.entry)
            raise UserError(f'{origin}: {place}, label: row {first + 1} is called "{variant.name}" too')
    used = [("baseline", experiment.baseline)] if experiment.baseline else []
    for number, claim in enumerate(experiment.claims, 1):
        used += [(f"claim {number}, better", claim.better), *((f"claim {number}, worse", row) for row in claim.worse)]
    for number, published in enumerate(experiment.published_claims, 1):
        used.append((f"published claim {number}, row", published.row))
        if any(variant.name == published.row and not variant.published for variant in experiment.variants):
            raise UserError(f'{origin}: published claim {number}, row: "{published.row}" has no key published')
    for number, cost in enumerate(experiment.cost_claims, 1):
        used.append((f"cost claim {number}, against", cost.against))
        used += [(f"cost claim {number}, readings", row) for row in cost.readings.values()]
    names = {name for name, _ in rows}
    for place, name in used:
        if name not in names:
            raise UserError(f'{origin}: {place}: no row is called "{name}". {suggestion(name, names)}')
