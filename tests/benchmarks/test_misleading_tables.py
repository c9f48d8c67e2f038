"""No table may mislead: edited code, unlike runs, names, broken runs and damaged records."""

import json
import os

import pytest

from benchmarks.report import report
from benchmarks.reporting.comparison import comparison_numbers, comparison_tables
from benchmarks.reporting.figures import overview_figures
from benchmarks.reporting.frames import records_frame
from benchmarks.reporting.grouping import group_seeds
from benchmarks.reporting.loading import load_records
from benchmarks.reporting.overview import with_every_method
from benchmarks.runs.execution import run_job
from benchmarks.runs.records import ValidationPoint
from tests.benchmarks.made_up import claims, edited, empty_figure, made_up, results, save, tables
from tests.helpers import QUICK, call, tiny_job

FORMAT_1 = {"format_version": 1, "code": None, "finished_at": None}


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    monkeypatch.setattr("benchmarks.reporting.outputs.draw", empty_figure)


def exact(method, level, seeds=2, **more):
    return made_up(method, level, seeds, noise=0, **more)


def notes(table):
    return " ".join(table.notes)


@pytest.mark.parametrize("older", [{"code": {"method": "old"}}, {"code": {"shared": "old"}}, FORMAT_1])
def test_two_versions_of_the_code_are_never_averaged_and_neither_is_lost(older):
    records = edited(exact("ddam", 20)[:1], **older) + edited(exact("ddam", 40)[1:], day=1)
    (table,) = comparison_tables(records)
    assert {row[1]: row[0].endswith("earlier") for row in table.rows} == {"20.0": True, "40.0": False}
    (table,) = tables("ddam-table2", records + exact("daps", 30))
    assert table.rows[1][1:3] == ["40.0", "+10.0 [+10.0, +10.0]"]
    assert "ddam, 1 older run with" in notes(table)


def test_an_ablation_does_not_mix_two_versions_of_its_method():
    old = exact("fous", 30) + exact("fous", 25, attention="eca")
    new = edited(exact("fous", 50), day=1, code={"method": "new"})
    (table,) = tables("fous-table5", old + new)
    assert table.rows[2][2].startswith("-5.0") and "2 newer runs with other code" in notes(table)


def test_a_table_says_when_its_rows_come_from_different_shared_code():
    records = exact("daps", 30) + edited(exact("ddam", 40), code={"shared": "upgraded"})
    for table in (*comparison_tables(records), *tables("ddam-table2", records)):
        assert "different shared code" in notes(table) and "upgraded for ddam" in notes(table)
    assert "different shared code" in claims(records)["DDAM-PS beats DAPS"][1]
    assert "shared code" not in notes(tables("ddam-table2", exact("daps", 30) + exact("ddam", 40))[0])


def test_of_two_results_for_one_seed_in_format_1_the_newer_file_is_shown_and_both_are_kept(tmp_path):
    runs = edited(exact("ddam", 40, 1) + exact("ddam", 20, 1), identity="same", **FORMAT_1)
    save(runs + edited(exact("daps", 30, 1), **FORMAT_1), tmp_path)
    os.utime(tmp_path / "1/record.json", (0, 0))
    records = load_records(tmp_path).records.values()
    assert sorted((row["mAP"], row["seeds"]) for row in comparison_numbers(records)) == [(20, 1), (30, 1), (40, 1)]
    (table,) = tables("ddam-table2", records)
    assert table.rows[1][1] == "40.0" and "1 older run with another result for the same seed" in notes(table)


UNLIKE = {
    "other target images": {"data": {"target_images": "two more"}},
    "other source data": {"data": {"source": "two more"}},
    "other test data": {"data": {"test": "two more"}},
    "another precision": {"evaluation": {"precision": "fp16"}},
}


@pytest.mark.parametrize("cause", UNLIKE)
def test_the_newest_comparable_runs_are_shown_though_the_older_have_more_seeds(cause):
    old = exact("daps", 30, 3) + exact("ddam", 34.2, 3)
    new = edited(exact("daps", 31) + exact("ddam", 30.7), day=1, **UNLIKE[cause])
    (table,) = tables("ddam-table2", new + old)
    assert table.rows[1][2].startswith("-0.3") and f"daps, 3 older runs with {cause}" in notes(table)
    assert claims(old + new)["DDAM-PS beats DAPS"][1].startswith("b -0.3")
    labels = [(row["setting"], row["method"]) for row in comparison_numbers(old + new)]
    assert len(set(labels)) == 4


@pytest.mark.parametrize("cause", UNLIKE)
def test_unlike_runs_are_never_paired(cause):
    records = exact("daps", 30) + edited(exact("ddam", 40), day=1, **UNLIKE[cause])
    (table,) = tables("ddam-table2", records)
    assert [row[1:3] for row in table.rows] == [["left out", ""], ["40.0 ± 0.0", ""]]
    assert cause in notes(table)
    assert claims(records)["DDAM-PS beats DAPS"] == ("not testable", "runs left out as not comparable")


def test_seeds_of_a_fraction_are_averaged_only_if_they_were_drawn_from_the_same_images():
    def half(seed, level, drawn, **more):
        return edited(exact("ddam", level, target_fraction=0.5)[seed : seed + 1], data={"target_images": drawn}, **more)

    def seeds(records):
        return [row["seeds"] for row in comparison_numbers(records)]

    assert seeds(half(0, 10, "x", target_pool="one") + half(1, 20, "y", target_pool="one")) == [2]
    assert seeds(half(0, 10, "x", target_pool="one") + half(1, 20, "y", target_pool="two")) == [1, 1]
    assert seeds(half(0, 10, "x", **FORMAT_1) + half(0, 20, "y", **FORMAT_1)) == [1, 1]


def both_ways(first, second):
    """Return DAPS and DDAM-PS in both directions between two datasets, each given by its name and place."""
    records = []
    for back, (source, target) in enumerate([(first, second), (second, first)]):
        names = {"source": source[0], "source_place": source[1], "target": target[0], "target_place": target[1]}
        records += edited(exact("daps", 30, back=back) + exact("ddam", 40 + 10 * back, back=back), **names)
    return records


def test_two_datasets_of_one_name_keep_both_directions():
    records = both_ways(("data", "siteA/data@00000000"), ("data", "siteB/data@11111111"))
    (table,) = tables("ddam-table2", records)
    assert [heading for heading, _ in table.groups[1:]] == ["siteA/data to siteB/data", "siteB/data to siteA/data"]
    assert claims(records)["DDAM-PS beats DAPS"][0] == "supported"
    without_places = both_ways(("data", None), ("data", None))
    assert [table.rows[1][1] for table in tables("ddam-table2", without_places)] == ["40.0 ± 0.0", "50.0 ± 0.0"]


def test_a_renamed_dataset_is_still_one_dataset():
    before = both_ways(("a", "x/a@00000000"), ("b", "x/b@11111111"))
    after = edited(
        exact("ddam", 40, 3)[2:], day=1, source_place="x/a@00000000", target="c", target_place="x/c@22222222"
    )
    rows = [(row["setting"].split(" (")[0], row["seeds"]) for row in comparison_numbers(before + after)]
    assert rows == [("a to c", 2), ("a to c", 3), ("c to a", 2), ("c to a", 2)]


def test_long_names_give_files_of_their_own(tmp_path):
    save(both_ways(("商" * 80 + "一", None), ("商" * 80 + "二", None)), tmp_path)
    report(tmp_path, tmp_path / "tables")
    assert len(list((tmp_path / "tables").glob("diagnostics-*.png"))) == 2


def figures(records):
    return overview_figures(with_every_method(results("equal", records), group_seeds(records)))


@pytest.mark.parametrize("flags", [{}, {"momentum": 0.9}])
def test_the_diagnostics_show_the_users_method(flags):
    records = exact("source-only", 10) + exact("daps", 30) + exact("mine:Mine", 40, **flags)
    shown = {label for name, figure in figures(records) if "diagnostics" in name for label in figure.panels[0].series}
    assert {"daps", "mine:Mine"} <= shown


def test_accuracy_is_plotted_against_each_rows_own_cost_of_inference():
    records = edited(exact("source-only", 10), cost={"gmacs": 2.0}) + edited(exact("daps", 30), cost={"gmacs": 5.0})
    (panel,) = dict(figures(records))["accuracy-inference"].panels
    assert panel.series == {"source-only": [pytest.approx((2, 10, 0))], "daps": [pytest.approx((5, 30, 0))]}


def test_a_pairs_directions_stand_side_by_side_under_their_recipe():
    records = [
        run
        for recipe in ("medium", "small")
        for back in (False, True)
        for method in ("source-only", "daps")
        for run in edited(exact(method, 10, back=back, recipe=recipe), identity=f"{recipe} {back} {method}")
    ]
    titles = [panel.title.replace(" (synthetic)", "") for panel in dict(figures(records))["accuracy-cost"].panels]
    assert titles == [f"{way}: {recipe} recipe" for recipe in ("medium", "small") for way in ("a to b", "b to a")]


def test_a_learning_curve_is_the_mean_over_seeds_at_each_step():
    def validated(record, *scores):
        metrics = [record.metrics.model_copy(update={"mAP": score}) for score in scores]
        points = [ValidationPoint(epoch=epoch, step=5 * epoch, metrics=each) for epoch, each in enumerate(metrics, 1)]
        return record.model_copy(update={"validation": points})

    first, second = exact("daps", 30)
    curve = dict(figures([validated(first, 10, 20), validated(second, 12, 20)]))[
        "learning-curve-a to b (synthetic)-small"
    ]
    assert curve.panels[0].series == {"daps": [(5, 11, pytest.approx(2**0.5)), (10, 20, 0)]}


def test_a_run_that_diverged_gets_a_marked_row(pair, tmp_path):
    record = run_job(tiny_job("daps", pair, **QUICK | {"steps_per_epoch": 3, "learning_rate": 1e9}), tmp_path)
    (table,) = comparison_tables([record])
    assert table.rows[0][0].endswith("†") and "of its 6 steps were skipped" in notes(table)


def test_a_broken_run_is_marked_everywhere_and_counts_towards_no_claim(tmp_path):
    flaw = {"flaws": ["18 of its 20 steps were skipped"], "steps": 20, "steps_skipped": 18}
    records = exact("daps", 30) + edited(exact("ddam", 40), **flaw)
    save(records, tmp_path)
    report(tmp_path, tmp_path / "tables")
    for name in ("comparison", "equal", "ddam-table2"):
        for suffix, mark in ((".md", "ddam †"), (".csv", "ddam †"), (".tex", r"ddam $^\dagger$")):
            text = (tmp_path / "tables" / name).with_suffix(suffix).read_text()
            assert mark in text and flaw["flaws"][0] in text
    (table,) = tables("ddam-table2", records)
    assert not table.bold and table.rows[1][-2] == "20 (up to 18 skipped)"
    assert claims(records)["DDAM-PS beats DAPS"] == ("not testable", "broken runs left out")
    assert all("ddam †" in figure.panels[0].series and "broken" in figure.title for _, figure in figures(records))


@pytest.mark.parametrize(
    "damage", [b'{"format_version": 2, "ident', b"", b"[]", b"\xff\x00", b'{"format_version": 99}']
)
def test_a_damaged_record_is_named_and_the_rest_are_reported(damage, tmp_path, monkeypatch, capsys):
    save(exact("daps", 30), tmp_path)
    (tmp_path / "1/record.json").write_bytes(damage)
    status, out, err = call("report", ["--runs", tmp_path, "--json"], monkeypatch, capsys)
    printed = json.loads(out)
    assert status == 0 and printed["tables"][0]["rows"][0][1] == "30.0"
    assert printed["damaged"][0].startswith("1/record.json") and str(tmp_path / "1/record.json") in err
    assert "1/record.json" in (tmp_path / "tables/comparison.md").read_text()


def test_a_table_whose_runs_are_gone_does_not_outlive_them(tmp_path):
    save(exact("daps", 30, 1) + exact("ddam", 40, 1), tmp_path)
    report(tmp_path, tmp_path / "tables")
    (tmp_path / "tables/my-notes.md").touch()
    assert (tmp_path / "tables/ddam-table2.tex").exists()
    (tmp_path / "1/record.json").unlink()
    report(tmp_path, tmp_path / "tables")
    assert not (tmp_path / "tables/ddam-table2.tex").exists() and (tmp_path / "tables/my-notes.md").exists()


def test_records_become_one_row_each_of_a_data_frame(tmp_path):
    unscored = edited(exact("fous", 0, 1), metrics=None, evaluation=None)
    save(exact("daps", 30) + exact("daps", 40, radius=0.4) + unscored, tmp_path)
    frame = records_frame(load_records(tmp_path).records)
    assert frame.dropna(subset="mAP").groupby("flags").mAP.mean().round(6).to_dict() == {"": 30, "--radius 0.4": 40}
    assert list(frame.seed) == [0, 1, 0, 1, 0] and frame.radius[2] == 0.4 and frame.folder[4] == str(tmp_path / "4")
    assert len(frame.groupby("zooms")) == 1
