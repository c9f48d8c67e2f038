import csv

import pytest

from benchmarks.evaluate import evaluate_predictions
from benchmarks.report import report
from benchmarks.reporting.comparison import comparison_tables
from benchmarks.runs.execution import run_job
from benchmarks.runs.records import Record
from benchmarks.runs.scoring import Scoring
from tests.benchmarks.made_up import empty_figure
from tests.helpers import QUICK, ROOT, call, tiny_job

SAMPLE = ROOT / "tests/data/format-1/record.json"


def variant(score, **changes):
    record = Record.load(SAMPLE)
    metrics = record.metrics.model_copy(update={"mAP": score})
    return record.model_copy(update={"identity": f"{score}", "metrics": metrics} | changes)


def test_only_runs_that_differ_in_nothing_but_the_seed_are_averaged():
    base = variant(10)
    other_images = base.data.model_copy(update={"target_images": "other"})
    records = [base, base, variant(20, seed=1), variant(30, seed=2)]
    records += [
        variant(40, world_size=2),
        variant(50, config=base.config | {"radius": 0.4}),
        variant(60, data=other_images),
    ]
    (table,) = comparison_tables(records)
    assert sorted((row[1], row[-1]) for row in table.rows) == [
        ("20.0 ± 10.0", "3"),
        ("40.0", "1"),
        ("50.0", "1"),
        ("60.0", "1"),
    ]
    assert len({row[0] for row in table.rows}) == 4


@pytest.mark.parametrize("option", ["true_boxes", "cbgm"])
def test_scoring_options_get_a_marked_table_of_their_own(option):
    base = variant(10)
    plain, marked = comparison_tables([variant(20, evaluation=base.evaluation.model_copy(update={option: True})), base])
    assert marked.title.lower() == f"{plain.title.lower()}, {option.replace('_', ' ')}"


def test_users_text_stays_text(tmp_path):
    variant(10, title="=a|b <i>*c*", source="@x_y").save(tmp_path / "record.json")
    report(tmp_path, tmp_path)
    assert r"| =a\|b \<i\>\*c\*" in (tmp_path / "comparison.md").read_text()
    assert r"{}=a\textbar{}b \textless{}i\textgreater{}*c* " in (tmp_path / "comparison.tex").read_text()
    row = list(csv.reader((tmp_path / "comparison.csv").read_text().splitlines()))[1]
    assert row[0].startswith("'@x_y") and row[1].startswith("'=a|b <i>*c*")


def test_a_report_under_another_protocol_has_the_scores_that_evaluate_gives(pair, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("benchmarks.reporting.outputs.draw", empty_figure)
    record = run_job(tiny_job("source-only", pair, **QUICK), tmp_path)
    (predictions,) = tmp_path.rglob("predictions.npz")
    expected = evaluate_predictions(pair[1], predictions, Scoring("cross-camera"))
    assert record.other_protocols["cross-camera"].evaluation.queries == expected["queries"]

    assert call("report", ["--runs", tmp_path, "--protocol", "cross-camera"], monkeypatch, capsys)[0] == 0
    (row,) = csv.DictReader((tmp_path / "tables/cross-camera/comparison.csv").read_text().splitlines())
    assert row["setting"].endswith("cross-camera") and float(row["mAP"]) == pytest.approx(expected["mAP"], abs=1e-4)
    status, _, err = call("report", ["--runs", tmp_path, "--protocol", "occlusion"], monkeypatch, capsys)
    assert status == 2 and "They have all-cameras, cross-camera" in err
