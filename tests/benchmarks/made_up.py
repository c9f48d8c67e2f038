"""Records that are made up by hand, for testing tables without training."""

from datetime import UTC, datetime, timedelta

import numpy as np

from benchmarks.experiments.catalogue import EXPERIMENTS
from benchmarks.reporting.claims import claim_tables
from benchmarks.reporting.grouping import group_seeds
from benchmarks.reporting.matching import built_in_results
from benchmarks.reporting.studies import study_tables
from benchmarks.runs.records import Code, Record
from tests.helpers import ROOT

SAMPLE = Record.load(ROOT / "tests/data/format-1/record.json")
START = datetime(2020, 1, 1, tzinfo=UTC)


def made_up(method, level, seeds=3, back=False, noise=3, recipe="small", **changes):
    """Return runs whose 40 identities score about `level`. They share each identity's difficulty, but no noise."""
    source, target = ("b", "a") if back else ("a", "b")
    data = {"source": f"{source} scenes", "target_images": f"{target} images", "test": f"{target} test"}
    records = []
    for seed in range(seeds):
        name = f"{method} {seed} {back} {changes}"
        aps = level + np.linspace(-20, 20, 40) + np.random.default_rng(list(name.encode())).normal(0, noise, 40)
        scores = {"identity_ap": aps.tolist(), "identity_queries": [2] * 40, "gallery_map": {12: level + 9, 25: level}}
        fields = {"identity": f"{name} {level}", "method": method, "title": method, "seed": seed, "recipe": recipe}
        fields |= {"changes": changes, "config": SAMPLE.config | changes, "diagnostics": [{}, {"pair F": level}]}
        fields |= {"source": source, "target": target, "data": SAMPLE.data.model_copy(update=data)}
        fields |= {"format_version": 2, "code": Code(shared="shared", method=method), "finished_at": START}
        fields |= {"metrics": SAMPLE.metrics.model_copy(update={"mAP": aps.mean(), "top1": 80.0}), "flaws": []}
        records.append(SAMPLE.model_copy(update=fields | {"evaluation": SAMPLE.evaluation.model_copy(update=scores)}))
    return records


def edited(records, day=0, **fields):
    """Return the records as made on a later day. A dictionary updates that part of a record, such as its `data`."""

    def edit(record):
        update = {"finished_at": START + timedelta(days=day), "identity": f"{record.identity} {day}"}
        for name, value in fields.items():
            part = getattr(record, name)
            update[name] = part.model_copy(update=value) if hasattr(part, "model_copy") and value else value
        return record.model_copy(update=update)

    return [edit(record) for record in records]


def results(name, records):
    return built_in_results(EXPERIMENTS[name], group_seeds(records))


def tables(name, records):
    return study_tables(EXPERIMENTS[name], results(name, records))


def claims(records):
    """Return each claim's verdict and evidence, by its text."""
    (table,) = claim_tables([(experiment, results(name, records)) for name, experiment in EXPERIMENTS.items()])
    return {text: (verdict, evidence) for text, _, verdict, evidence in table.rows}


def save(records, folder):
    for index, record in enumerate(records):
        record.save(folder / str(index) / "record.json")


def empty_figure(figure, stem):
    """Stands in for `draw` where only the files' names matter, since drawing is slow."""
    paths = [stem.with_name(f"{stem.name}.{kind}") for kind in ("png", "pdf")]
    stem.parent.mkdir(parents=True, exist_ok=True)
    for path in paths:
        path.touch()
    return paths
