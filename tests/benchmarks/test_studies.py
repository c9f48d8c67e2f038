"""Experiments' tables, intervals, claims and figures, from made-up records."""

import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

from benchmarks.experiments.catalogue import EXPERIMENTS
from benchmarks.profiling.cost_records import CostRecord
from benchmarks.report import report
from benchmarks.reporting.claims import claim_tables
from benchmarks.reporting.comparison import arrange
from benchmarks.reporting.figures import figures
from benchmarks.reporting.intervals import difference
from benchmarks.reporting.matching import results
from benchmarks.reporting.studies import study_numbers, study_table
from benchmarks.runs.records import Record
from tests.helpers import ROOT

SAMPLE = Record.load(ROOT / "tests/data/format-1/record.json")


def made_up(method, level, seeds=3, back=False, noise=3, recipe="small", **changes):
    """Runs whose 40 identities score about `level`. The identities' difficulties are shared, the noise is not."""
    records = []
    for seed in range(seeds):
        name = f"{method} {seed} {back} {changes}"
        aps = level + np.linspace(-20, 20, 40) + np.random.default_rng(list(name.encode())).normal(0, noise, 40)
        how = {"identity_ap": aps.tolist(), "identity_queries": [2] * 40, "gallery_map": {12: level + 9, 25: level}}
        fields = {"identity": name, "method": method, "title": method, "seed": seed, "recipe": recipe}
        fields |= {"changes": changes, "config": SAMPLE.config | changes, "diagnostics": [{}, {"pair F": level}]}
        fields |= {"source": "b", "target": "a"} if back else {"source": "a", "target": "b"}
        fields["metrics"] = SAMPLE.metrics.model_copy(update={"mAP": aps.mean(), "top1": 80.0})
        records.append(SAMPLE.model_copy(update=fields | {"evaluation": SAMPLE.evaluation.model_copy(update=how)}))
    return records


def tables(name, records):
    return [study_table(EXPERIMENTS[name], result) for result in results(EXPERIMENTS[name], arrange(records))]


def experiments(records):
    return {name: results(experiment, arrange(records)) for name, experiment in EXPERIMENTS.items()}


def test_on_one_seed_the_interval_is_scipys_paired_bootstrap():
    first, second = made_up("ddam", 32, seeds=1), made_up("daps", 30, seeds=3)
    found = difference(first, second)
    gaps = np.subtract(first[0].evaluation.identity_ap, second[0].evaluation.identity_ap)
    expected = stats.bootstrap((gaps,), np.mean, method="percentile", rng=0).confidence_interval
    assert (found.mean, found.seeds) == (pytest.approx(gaps.mean()), 1)
    assert (found.low, found.high) == pytest.approx(expected, abs=0.1)


def test_seeds_that_disagree_widen_the_interval():
    runs = [made_up("ddam", level, noise=0)[seed] for seed, level in enumerate((28, 33, 38))]
    found = difference(runs, made_up("daps", 30, noise=0))
    assert (found.mean, found.low, found.high) == pytest.approx((3, -2, 8))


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


def test_runs_from_before_a_recipe_changed_are_not_mixed_into_an_ablation():
    earlier = [r.model_copy(update={"changes": {}}) for r in made_up("fous", 10, confidence=0.123)]
    (table,) = tables("fous-table5", earlier + made_up("fous", 30, 1, noise=0) + made_up("fous", 25, attention="eca"))
    assert table.rows[0][1] == "30.0"


def test_a_run_that_is_the_same_on_both_schedules_stands_in_both_tables():
    records = made_up("daps", 30, recipe="paper") + made_up("ddam", 35, recipe="paper", noise=0)
    records += made_up("fous", 40, recipe="equal", noise=0)
    for name, shown in (("papers", ["daps", "ddam"]), ("equal", ["daps", "fous"])):
        (table,) = tables(name, records)
        assert [row[0] for row in table.rows if row[1] != "not run"] == shown


def test_published_figures_stand_beside_measured_ones_only_on_the_real_datasets():
    records = made_up("daps", 30, noise=0, recipe="paper") + made_up("ddam", 37, noise=0, recipe="paper")
    assert "published mAP" not in tables("ddam-table2", records)[0].headers
    data = SAMPLE.data.model_copy(update={"synthetic": False, "source_image_count": 11206})
    on_prw = [
        record.model_copy(update={"data": data, "evaluation": record.evaluation.model_copy(update={"queries": 2057})})
        for record in records
    ]
    assert [row[-5:] for row in tables("ddam-table2", on_prw)[0].rows] == [
        ["34.7", "-4.7", "80.6", "-0.6", "DDAM-PS Table 2"],
        ["36.7", "+0.3", "81.2", "-1.2", "DDAM-PS Table 2"],
    ]


def test_tables_and_curves_keep_the_seeds_that_every_row_has():
    records = [made_up("fous", level, noise=0, start_epoch=2)[seed] for seed, level in enumerate((30, 50, 70))]
    records += made_up("fous", 32, 1, noise=0, start_epoch=3)
    name, found = "fous-figure5b", experiments(records)
    (table,) = tables(name, records)
    assert [row[:3] for row in table.rows if row[1] != "not run"] == [
        ["2", "30.0", ""],
        ["3", "32.0", "+2.0 [+2.0, +2.0]"],
    ]
    assert any("Only the seeds" in note for note in table.notes)
    assert [row["seeds"] for row in study_numbers(EXPERIMENTS[name], found[name][0])] == [0, 1, 1, 0]
    figure = figures(found)[name]
    np.testing.assert_allclose(figure.panels[0].series["mAP"], [(2, 30, 0), (3, 32, 0)])
    assert figure.title.endswith("One seed.")


def test_rows_without_a_seed_in_common_stand_whole_and_get_no_difference():
    (table,) = tables("ddam-table2", made_up("daps", 30, 1, noise=0) + made_up("ddam", 40, noise=0)[1:])
    assert [row[1:3] for row in table.rows] == [["30.0", ""], ["40.0 ± 0.0", ""]]


def test_a_claim_needs_both_directions_and_several_seeds():
    records = []
    for back in (False, True):
        records += made_up("daps", 30, back=back) + made_up("ddam", 40, back=back)
        records += made_up("fous", 25 if back else 40, back=back) + made_up("dsca", 50, 1, back)
    verdicts = {row[0]: row[2] for row in claim_tables(experiments(records), [])[0].rows}
    assert [verdicts[f"{name} beats DAPS"] for name in ("DDAM-PS", "FOUS", "DSCA")] == [
        "supported",
        "not supported",
        "not testable: one seed",
    ]
    assert verdicts["Attention helps"] == verdicts["FOUS comes within 1 of its published mAP"] == "not testable"


def test_fous_cost_is_judged_against_daps_under_the_same_conditions():
    sample = CostRecord.load(ROOT / "tests/data/format-1/cost.json")

    def cost(method, gflop, seconds, hardware="one", **changes):
        fields = {"method": method, "step_gflop": gflop, "step_seconds": seconds, "hardware": hardware}
        config = sample.config | {"keep_source": True} | changes
        return sample.model_copy(update=fields | {"changes": changes, "config": config})

    costs = [cost("daps", 900, 90, "other"), cost("daps", 900, 90, rois=64), cost("daps", 100, 10)]
    costs += [cost("fous", 101, 7), cost("fous", 45, 8, keep_source=False), cost("fous", 1, 1, "alone")]
    (table,) = claim_tables({}, costs)
    assert [[row[1], *row[3:]] for row in table.rows] == [
        ["source kept", "not supported", "1.01"],
        ["source kept", "supported", "0.70"],
        ["source dropped", "supported", "0.45"],
        ["source dropped", "not supported", "0.80"],
    ]


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    root = tmp_path_factory.mktemp("rendered")
    for index, record in enumerate(made_up("daps", 30) + made_up("ddam", 40)):
        awkward = {"source": r"$\x{ 50%_é#&", "title": f"[{record.method}] ^~$"}
        record.model_copy(update=awkward).save(root / f"{index}/record.json")
    report(root, root / "tables")
    return root


def test_rendering_twice_gives_the_same_bytes(rendered):
    report(rendered, rendered / "again")
    first, second = (
        {path.name: path.read_bytes() for path in (rendered / own).iterdir()} for own in ("tables", "again")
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


def test_the_committed_tables_are_what_the_committed_records_render(tmp_path):
    """A figure's bytes depend on matplotlib's version, so only its name is compared."""

    def content(folder):
        return {path.name: path.suffix in (".png", ".pdf") or path.read_text() for path in folder.iterdir()}

    report(ROOT / "results/runs", tmp_path)
    assert content(tmp_path) == content(ROOT / "results/tables")
