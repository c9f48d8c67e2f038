"""Named experiments: the runs behind each table."""

from dataclasses import replace

from benchmarks.experiments.variants import Experiment, Variant
from methods import METHODS

OWN_SCHEDULE = ("ddam", "fous", "dsca")  # for any other method, `paper` and `equal` are the same

SOURCE, ORACLE, TACT = Variant("source-only"), Variant("oracle"), Variant("tact")
DAPS, DDAM, FOUS, DSCA = (
    Variant(method, published=("methods", title))
    for method, title in (("daps", "DAPS"), ("ddam", "DDAM-PS"), ("fous", "FOUS"), ("dsca", "DSCA"))
)
SUPERVISED = replace(ORACLE, published=("methods", "SeqNet"))
EVERY_METHOD = [{v.method: v for v in (DAPS, DDAM, FOUS, DSCA)}.get(name, Variant(name)) for name in METHODS]
ELSEWHERE = "The paper's other methods are not built here. Their published figures are in published.md."
NO_ALIGNMENT = {"image_alignment": False, "instance_alignment": False}


def _ddam_row(row: int, label: str, *parts: str) -> Variant:
    switches = ("feature_bridge", "memory_bridge", "disparity", "decoupled_nae")
    off = {switch: False for switch in switches if switch not in parts}
    return Variant("ddam", off, label, published=("ddam_table3", str(row)))


def _ddam_share(percent: int) -> Variant:
    settings = {"target_fraction": percent / 100} if percent < 100 else {}
    return Variant("ddam", settings, f"DDAM-PS, {percent}%", published=("ddam_table4", f"DDAM-PS, {percent}%"))


def _fous_range(setting: str, prw: tuple[int, ...], cuhk: tuple[int, ...], small: tuple[int, ...]) -> list[Variant]:
    """Each range starts with the recipe's value."""
    ranges = {"target PRW": prw, "target CUHK-SYSU": cuhk, "small": small}
    return [Variant("fous", {setting: n}, str(n), column) for column, values in ranges.items() for n in values]


DDAM_BASELINE = _ddam_row(2, "DAPS on DDAM-PS's schedule")
TACT_PARTS = {
    "target_statistics": "target statistics",
    "inversion": "inversion",
    "cannot_link": "cannot-link clustering",
    "cluster_proxies": "cluster proxies",
}
TACT_ABLATION = [TACT, *(Variant("tact", {part: False}, f"without {name}") for part, name in TACT_PARTS.items())]


def _candidates(method: str, title: str) -> list[Variant]:
    """The same four for every method."""
    coarse: dict[str, float] = {"random_prototypes": 100} if method == "fous" else {"neighbours": 12, "expansion": 4}
    fine: dict[str, float] = {"random_prototypes": 200} if method == "fous" else {"neighbours": 6, "expansion": 2}
    candidates = {
        "strict": coarse | {"confidence": 0.9, "start_epoch": 3},
        "loose": fine | {"confidence": 0.7, "start_epoch": 3},
        "loose and early": fine | {"confidence": 0.7, "start_epoch": 2},
        "confident and early": fine | {"confidence": 0.9, "start_epoch": 2},
    }
    return [Variant(method, own, f"{title}, {name}", "small", validation=True) for name, own in candidates.items()]


TUNED = {"daps": "DAPS", "ddam": "DDAM-PS", "fous": "FOUS", "dsca": "DSCA", "tact": "TACT"}

EXPERIMENTS = {
    "main": Experiment("The five methods of `nox -s benchmark`", [SOURCE, DAPS, DDAM, FOUS, ORACLE], recipes=()),
    "papers": Experiment("All methods, each on its paper's schedule", EVERY_METHOD, costs=True, recipes=("paper",)),
    "equal": Experiment(
        "All methods on one schedule",
        [replace(variant, equal=True, published=None) for variant in EVERY_METHOD],
        costs=True,
        recipes=("equal", "small"),
    ),
    "ddam-table1": Experiment("DDAM-PS, Table 1: against supervision", [SUPERVISED, DDAM], notes=(ELSEWHERE,)),
    "ddam-table2": Experiment("DDAM-PS, Table 2: against DAPS", [DAPS, DDAM], notes=(ELSEWHERE,)),
    "ddam-table3": Experiment(
        "DDAM-PS, Table 3: components",
        [
            DDAM_BASELINE,
            _ddam_row(3, "+ feature bridge", "feature_bridge"),
            _ddam_row(4, "+ memory bridge", "memory_bridge"),
            _ddam_row(5, "+ both bridges", "feature_bridge", "memory_bridge"),
            _ddam_row(6, "+ disparity", "disparity"),
            _ddam_row(7, "+ both bridges, disparity", "feature_bridge", "memory_bridge", "disparity"),
            _ddam_row(8, "+ decoupled NAE", "decoupled_nae"),
            _ddam_row(9, "DDAM-PS", "feature_bridge", "memory_bridge", "disparity", "decoupled_nae"),
        ],
        notes=(
            "Disparity alone trains only the mixer. It reaches the detector through gradient clipping or not at all.",
        ),
    ),
    "ddam-table4": Experiment(
        "DDAM-PS, Table 4: share of the target", [DDAM_BASELINE, *map(_ddam_share, (50, 75, 100))]
    ),
    "fous-table1": Experiment("FOUS, Table 1: against supervision", [SUPERVISED, FOUS], notes=(ELSEWHERE,)),
    "fous-table2": Experiment("FOUS, Table 2: against DAPS", [DAPS, FOUS], notes=(ELSEWHERE,)),
    "fous-table3": Experiment(
        "FOUS, Table 3: components",
        [
            Variant("fous"),
            Variant("fous", {"label_flexible": False}, "without label-flexible training"),
            Variant("fous", {"attention": "none"}, "without attention"),
            Variant("fous", NO_ALIGNMENT, "without alignment"),
            SOURCE,
        ],
        notes=(
            "The paper's cells were not obtainable. The rows follow its prose; its baseline is taken as source only.",
        ),
    ),
    "fous-table4": Experiment(
        "FOUS, Table 4: cost",
        [DAPS, FOUS, Variant("fous", {"keep_source": False}, "FOUS, dropping the source")],
        costs=True,
        notes=(
            "The paper's costs were not obtainable. A training step's FLOPs, and times taken in turn, are in cost.md.",
        ),
    ),
    "fous-table5": Experiment(
        "FOUS, Table 5: attention",
        [
            Variant("fous"),
            *(Variant("fous", {"attention": a}, f"with {a.upper()}") for a in ("cbam", "eca", "sge", "gct")),
        ],
        notes=("The paper's cells were not obtainable.",),
    ),
    "fous-figure5a": Experiment(
        "FOUS, Figure 5a: random prototypes",
        _fous_range("random_prototypes", (300, 100, 200, 400, 500), (600, 400, 800, 1000, 1200), (200, 50, 100, 400)),
        axis="random_prototypes",
    ),
    "fous-figure5b": Experiment(
        "FOUS, Figure 5b: epochs before labelling",
        _fous_range("start_epoch", (8, 2, 4, 6, 10), (2, 4, 6, 8, 10, 12), (2, 1, 3, 4)),
        axis="start_epoch",
    ),
    "clusterers": Experiment(
        "DBSCAN against HDBSCAN",
        [Variant("daps", label="DAPS, DBSCAN"), Variant("daps", {"clusterer": "hdbscan"}, "DAPS, HDBSCAN")],
    ),
    "tact-ablation": Experiment("TACT: components", TACT_ABLATION),
    "tact-validation": Experiment("TACT: components", [replace(own, validation=True) for own in TACT_ABLATION]),
    "tuning": Experiment(
        "Candidates for the small recipe",
        [variant for method, title in TUNED.items() for variant in _candidates(method, title)],
        notes=(
            "Strict: confidence 0.9, and 12 and 4 neighbours or 100 prototypes. Loose: 0.7, and 6 and 2 or 200.",
            "Confident: loose, but at 0.9. Early: pseudo-labels start after two epochs, not three.",
        ),
    ),
}
STUDY = [name for name, experiment in EXPERIMENTS.items() if not experiment.variants[0].validation]
