"""Experiments' tables, intervals, claims and figures, from made-up records."""

import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

from benchmarks.experiments.catalogue import EXPERIMENTS
from benchmarks.experiments.schema import Experiment
from benchmarks.profiling.cost_records import CostRecord
from benchmarks.report import report
from benchmarks.reporting.claims import claim_tables
from benchmarks.reporting.cost_claims import cost_claim_tables
from benchmarks.reporting.figures import grid_figure
from benchmarks.reporting.grouping import group_seeds
from benchmarks.reporting.intervals import difference
from benchmarks.reporting.matching import built_in_results
from benchmarks.reporting.notes import score_notes
from benchmarks.reporting.studies import study_numbers, study_tables
from methods import METHODS, REFERENCE_METHODS, TITLES, find_method
from tests.benchmarks.made_up import claims, edited, empty_figure, made_up, results, save, tables
from tests.helpers import ROOT


def test_on_one_seed_the_interval_is_scipys_paired_bootstrap():
    first, second = made_up("ddam", 32, seeds=1), made_up("daps", 30, seeds=3)
    gap = difference(first, second)
    gaps = np.subtract(first[0].evaluation.identity_ap, second[0].evaluation.identity_ap)
    expected = stats.bootstrap((gaps,), np.mean, method="percentile", rng=0).confidence_interval
    assert (gap.mean, gap.seeds) == (pytest.approx(gaps.mean()), 1)
    assert (gap.low, gap.high) == pytest.approx(expected, abs=0.1)


def test_seeds_that_disagree_widen_the_interval():
    runs = [made_up("ddam", level, noise=0)[seed] for seed, level in enumerate((28, 33, 38))]
    gap = difference(runs, made_up("daps", 30, noise=0))
    assert (gap.mean, gap.low, gap.high) == pytest.approx((3, -2, 8))


@pytest.mark.parametrize(("level", "seeds", "bold"), [(40, 3, True), (30.2, 3, False), (40, 1, False)])
def test_only_a_lead_beyond_the_noise_is_bold(level, seeds, bold):
    (table,) = tables("ddam-table2", made_up("daps", 30, seeds) + made_up("ddam", level, seeds))
    assert table.bold == [(1, 1)] * bold
    assert ("**" in table.markdown(), "textbf" in table.latex()) == (bold, bold)


def test_rows_find_their_own_runs_and_the_rest_say_not_run():
    records = made_up("fous", 30, noise=0) + made_up("fous", 25, 1, noise=0, attention="eca")
    records += made_up("fous", 60, attention="sge", epochs=9) + made_up("daps", 70)
    (table,) = tables("fous-table5", records)
    assert [row[1] for row in table.rows] == ["30.0", "not run", "25.0", "not run", "not run"]
    assert table.rows[2][2] == "-5.0 [-5.0, -5.0]"
    _, longer = tables("fous-table5", records + made_up("fous", 50, epochs=9))
    assert longer.title.endswith("--epochs 9")
    assert [row[1] == "not run" for row in longer.rows] == [False, True, True, False, True]


def test_a_row_that_was_not_run_has_its_methods_title():
    table = tables("equal", made_up("source-only", 20) + made_up("ddam", 30))[0]
    assert {"DAPS", "Oracle (target labels)"} <= {row[0] for row in table.rows if row[1] == "not run"}
    assert {name: find_method(name).title for name in METHODS | REFERENCE_METHODS} == TITLES


@pytest.mark.parametrize(
    ("share", "note"), [(0.5, "50%."), (0.65, "50%, but 65% for ddam."), (0, "50%, but 0% for ddam.")]
)
def test_a_note_names_the_row_whose_colour_histogram_has_another_share(share, note):
    shares = {"source-only": 0.5, "daps": 0.5, "ddam": share}
    records = [run for method in shares for run in edited(made_up(method, 30, colour_share=shares[method]), changes={})]
    rows = [(runs[0].title, runs) for runs in group_seeds(records)]
    assert score_notes(rows)[-1].endswith(f"(--colour-share): {note}")


def test_runs_from_before_a_recipe_changed_are_not_mixed_into_an_ablation():
    earlier = edited(made_up("fous", 10, confidence=0.123), changes={})
    (table,) = tables("fous-table5", earlier + made_up("fous", 30, 1, noise=0) + made_up("fous", 25, attention="eca"))
    assert table.rows[0][1] == "30.0"
    assert "fous, 3 older runs with other settings (confidence)" in table.notes[-1]


def test_a_run_that_is_the_same_on_both_schedules_stands_in_both_tables():
    records = made_up("daps", 30, recipe="paper") + made_up("ddam", 35, recipe="paper", noise=0)
    records += made_up("fous", 40, recipe="equal", noise=0)
    for name, shown in (("papers", ["daps", "ddam"]), ("equal", ["daps", "fous"])):
        (table,) = tables(name, records)
        assert [row[0] for row in table.rows if row[1] != "not run"] == shown


def test_published_figures_stand_beside_measured_ones_only_on_the_real_datasets():
    records = made_up("daps", 30, noise=0, recipe="paper") + made_up("ddam", 37, noise=0, recipe="paper")
    assert "published mAP" not in tables("ddam-table2", records)[0].headers
    on_prw = edited(records, data={"synthetic": False, "source_image_count": 11206}, evaluation={"queries": 2057})
    assert [row[-5:] for row in tables("ddam-table2", on_prw)[0].rows] == [
        ["34.7", "-4.7", "80.6", "-0.6", "DDAM-PS Table 2"],
        ["36.7", "+0.3", "81.2", "-1.2", "DDAM-PS Table 2"],
    ]


def test_tables_and_curves_keep_the_seeds_that_every_row_has():
    records = [made_up("fous", level, noise=0, start_epoch=2)[seed] for seed, level in enumerate((30, 50, 70))]
    records += made_up("fous", 32, 1, noise=0, start_epoch=3)
    name = "fous-figure5b"
    (table,) = tables(name, records)
    assert [row[:3] for row in table.rows if row[1] != "not run"] == [
        ["2", "30.0", ""],
        ["3", "32.0", "+2.0 [+2.0, +2.0]"],
    ]
    assert any("Only the seeds" in note for note in table.notes)
    assert [row["seeds"] for row in study_numbers(EXPERIMENTS[name], results(name, records)[0])] == [0, 1, 1, 0]
    figure = grid_figure(EXPERIMENTS[name], results(name, records))
    np.testing.assert_allclose(figure.panels[0].series["fous"], [(2, 30, 0), (3, 32, 0)])
    assert figure.title.endswith("One seed.")


def test_rows_without_a_seed_in_common_stand_whole_and_get_no_difference():
    (table,) = tables("ddam-table2", made_up("daps", 30, 1, noise=0) + made_up("ddam", 40, noise=0)[1:])
    assert [row[1:3] for row in table.rows] == [["30.0", ""], ["40.0 ± 0.0", ""]]


def test_a_claim_is_supported_contradicted_too_noisy_or_not_testable():
    records = made_up("source-only", 10)
    for back in (False, True):
        records += made_up("daps", 30, back=back) + made_up("ddam", 40, back=back)
        records += made_up("fous", 25 if back else 40, back=back) + made_up("dsca", 50, 1, back)
        records += made_up("fous", 25 if back else 40, back=back, attention="none")
        records += made_up("fous", 60, back=back, label_flexible=False)
    verdicts = {text: verdict for text, (verdict, _) in claims(records).items()}
    assert verdicts["DDAM-PS beats DAPS"] == "supported"
    assert verdicts["DAPS beats source only"] == "supported (one direction was run)"
    assert verdicts["FOUS beats DAPS"] == "contradicted in one direction"
    assert verdicts["Label-flexible training helps"] == "contradicted"
    assert verdicts["Attention helps"] == "too noisy to tell"
    assert verdicts["DSCA beats DAPS"] == "not testable: one seed"
    assert verdicts["Alignment helps"] == verdicts["FOUS comes within 1 of its published mAP"] == "not testable"


def test_a_claim_does_not_join_directions_that_were_run_with_other_flags():
    records = made_up("daps", 30) + made_up("ddam", 40)
    records += made_up("daps", 30, back=True, epochs=9) + made_up("ddam", 40, back=True, epochs=9)
    assert claims(records)["DDAM-PS beats DAPS"][0] == "supported (one direction was run)"
    assert claims(records[6:])["DDAM-PS beats DAPS"][1].endswith("(with --epochs 9)")


def test_adding_a_method_changes_no_other_methods_claim_or_row(monkeypatch):
    levels = {"source-only": 10, "daps": 30, "fous": 20, "dsca": 40}
    records = [run for back in (False, True) for name in levels for run in made_up(name, levels[name], back=back)]

    def every_row(records):
        return [row for name in EXPERIMENTS for table in tables(name, records) for row in table.rows]

    rows, verdicts, others = every_row(records), claims(records), dict(METHODS)
    monkeypatch.setattr("benchmarks.runs.records.METHODS", {"new": "methods.daps:DAPS"} | others)
    assert (every_row(records), claims(records)) == (rows, verdicts)
    records += made_up("new", 35, seeds=1)
    after = every_row(records)
    assert ["new", f"{records[-1].metrics.mAP:.1f}"] in [row[:2] for row in after]
    assert [row for row in after if row[0] != "new"] == rows
    assert claims(records) == verdicts


def test_both_directions_stand_side_by_side():
    records = made_up("daps", 30, noise=0) + made_up("ddam", 20, noise=0)
    records += made_up("daps", 50, 2, True, noise=0) + made_up("ddam", 55, 2, True, noise=0)
    (table,) = tables("ddam-table2", records)
    assert table.groups == [("", 1), ("a to b", 7), ("b to a", 7)]
    assert [table.rows[1][column] for column in (1, 2, 7, 8, 9, 14)] == [
        *("20.0 ± 0.0", "-10.0 [-10.0, -10.0]", "3"),
        *("55.0 ± 0.0", "+5.0 [+5.0, +5.0]", "2"),
    ]
    assert table.bold == [(0, 1), (1, 8)]
    assert r"\multicolumn{7}{c}{b to a}" in table.latex() and r"\cmidrule(lr){9-15}" in table.latex()
    assert "b to a: mAP" in table.markdown()


def off_the_shelf(level):
    fields = {"source": None, "data": {"source": None, "target_images": "none"}, "reference": "uses COCO's labels"}
    runs = made_up("off-the-shelf", level, 1, noise=0, recipe="none")
    return edited(runs, **fields, steps=0, cost={"step_seconds": None})


def test_a_reference_row_stands_apart_in_every_table_of_its_target():
    reference = off_the_shelf(60)
    records = [made_up("daps", level, noise=0)[seed] for seed, level in enumerate((28, 30, 32))]
    records += made_up("ddam", 40, noise=0) + reference
    for name in ("ddam-table2", "equal"):
        (table,) = tables(name, records)
        assert table.rows[-1][:2] == ["off-the-shelf ‡", "60.0"] and table.rule_above == len(table.rows) - 1
        assert any("COCO's labels" in note for note in table.notes)
    (table,) = tables("ddam-table2", records)
    assert [row[-1] for row in table.rows] == ["3", "3", "1"]
    assert table.rows[-1][2] == "+30.0 [+28.0, +32.0]"
    assert table.bold == [(1, 1)]
    back = made_up("daps", 30, back=True) + made_up("ddam", 40, back=True)
    assert len(tables("ddam-table2", back + reference)[0].rows) == 2


def study(records, *rows, **keys):
    """Return the tables and the claims of an experiment with these rows."""
    experiment = Experiment(rows=rows, **keys)
    found = built_in_results(experiment, group_seeds(records))
    return study_tables(experiment, found), [row for table in claim_tables([(experiment, found)]) for row in table.rows]


def test_a_method_with_a_source_and_outside_labels_stands_apart_in_tables_and_claims():
    records = made_up("daps", 30) + made_up("ddam", 40) + edited(made_up("fous", 60), reference="uses COCO's labels")
    claim = {"text": "It wins", "better": "fous", "worse": "daps"}
    rows = [{"method": name} for name in ("daps", "fous", "ddam", "off-the-shelf")]
    (table,), (verdict,) = study(records + off_the_shelf(50), *rows, claims=[claim])
    assert [row[0] for row in table.rows] == ["daps", "ddam", "fous ‡", "off-the-shelf ‡"]
    assert (table.bold, table.rule_above) == ([(1, 1)], 2)
    assert verdict[3].endswith("(‡ fous: uses COCO's labels)")


def test_runs_without_a_source_get_an_ablation_with_paired_seeds():
    def runs(gain, **changes):
        seeds = [made_up("alone", level + gain, noise=0, **changes)[seed] for seed, level in enumerate((20, 50))]
        return edited(seeds, source=None, data={"source": None})

    rows = [{"method": "alone"}, {"method": "alone", "settings": {"radius": 0.4}}]
    (table,), _ = study(runs(0) + runs(2, radius=0.4), *rows)
    assert table.rows[1][2] == "+2.0 [+2.0, +2.0]" and "b (synthetic): small recipe" in table.title


def test_extra_input_is_marked_and_the_row_still_competes():
    records = made_up("daps", 30) + edited(made_up("ddam", 40), extra_input="uses the order of the frames")
    (table,) = tables("ddam-table2", records)
    assert table.rows[1][0] == "ddam §" and table.bold == [(1, 1)]
    assert "§ ddam: uses the order of the frames." in table.notes
    assert "§ ddam" in claims(records)["DDAM-PS beats DAPS"][1]


@pytest.mark.parametrize(
    ("levels", "verdict"), [((36, 37), "supported"), ((35, 37), "too noisy to tell"), ((34, 35), "contradicted")]
)
def test_a_published_figure_is_held_against_the_range_of_the_seeds(levels, verdict):
    """The paper gives 36.7 on PRW, and the claim allows 1 less."""
    runs = [made_up("ddam", level, noise=0, recipe="paper")[seed] for seed, level in enumerate(levels)]
    on_prw = {"data": {"synthetic": False, "source_image_count": 11206}, "evaluation": {"queries": 2057}}
    records = edited(runs + made_up("daps", 30, recipe="paper"), **on_prw)
    assert claims(records)["DDAM-PS comes within 1 of its published mAP"][0] == f"{verdict} (one direction was run)"


def test_fous_cost_is_judged_against_daps_under_the_same_conditions():
    sample = CostRecord.load(ROOT / "tests/data/format-1/cost.json")

    def cost(method, gflop, seconds, hardware="one", spread=0.01, **changes):
        fields = {"method": method, "step_gflop": gflop, "step_seconds": seconds, "hardware": hardware}
        fields["samples"] = {"step": [seconds - spread, seconds, seconds + spread]}
        config = sample.config | {"keep_source": True} | changes
        return sample.model_copy(update=fields | {"changes": changes, "config": config})

    costs = [cost("daps", 900, 90, "other"), cost("daps", 900, 90, rois=64), cost("daps", 100, 10)]
    costs += [cost("fous", 101, 7), cost("fous", 45, 8, spread=1, keep_source=False), cost("fous", 1, 1, "alone")]
    (table,) = cost_claim_tables(list(EXPERIMENTS.values()), costs)
    assert [[row[1], *row[3:]] for row in table.rows] == [
        ["source kept", "contradicted", "1.01"],
        ["source kept", "supported", "0.70"],
        ["source dropped", "supported", "0.45"],
        ["source dropped", "too noisy to tell", "0.80"],
    ]


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    root = tmp_path_factory.mktemp("rendered")
    awkward = r"$\x{ 50%_é#&"
    records = edited(made_up("daps", 30) + made_up("ddam", 40), source=awkward, title="[a] ^~$", diagnostics=[])
    back = made_up("daps", 30, back=True) + made_up("ddam", 40, back=True)
    save(
        records + edited(back, target=awkward, flaws=["100% of it_is wrong"], extra_input="uses more", diagnostics=[]),
        root,
    )
    report(root, root / "tables")
    return root


def test_rendering_twice_gives_the_same_bytes(rendered):
    report(rendered, rendered / "again")
    first, second = (
        {path.name: path.read_bytes() for path in (rendered / name).iterdir()} for name in ("tables", "again")
    )
    assert first == second
    assert {"gallery-size.png", "accuracy-cost.pdf", "equal.csv", "claims.tex"} <= first.keys()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles(rendered, tmp_path):
    pages = [*(rendered / "tables").glob("*.tex"), *(ROOT / "results/tables").glob("*.tex")]
    body = "\\clearpage\n".join(page.read_text() for page in pages)
    head = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "all.tex").write_text(f"{head}\n{body}\\end{{document}}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "all.tex"], cwd=tmp_path, capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout[-800:]


def test_the_committed_tables_are_what_the_committed_records_render(tmp_path, monkeypatch):
    """A figure's bytes depend on matplotlib's version, so only its name is compared."""
    monkeypatch.setattr("benchmarks.reporting.outputs.draw", empty_figure)

    def content(folder):
        return {path.name: path.suffix in (".png", ".pdf") or path.read_text() for path in folder.iterdir()}

    report(ROOT / "results/runs", tmp_path)
    assert content(tmp_path) == content(ROOT / "results/tables")
