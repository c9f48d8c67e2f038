import ast
import re
import subprocess
import sys

import pytest

from tests.helpers import ROOT

# From the bottom up. A module may import from its own folder and from those before it.
LAYERS = {
    "common": [
        *("runtime", "settings", "data", "evaluation", "network", "inference"),
        *("clustering", "training", "adaptation"),
    ],
    "benchmarks": [
        *("rendering", "runs", "profiling", "experiments", "reporting", "sweeps"),
        *("deployment", "inspection", "checking", "cli"),
    ],
}
PACKAGES = ["common", "methods", "benchmarks"]
COMMANDS = sorted(path.stem for path in (ROOT / "benchmarks").glob("*.py") if '"__main__"' in path.read_text())


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def height(module):
    """The place of a module's package and of its folder. The modules at a package's top level stand highest."""
    package, folder, *_ = [*module.split("."), ""]
    layers = LAYERS.get(package, [])
    return PACKAGES.index(package), layers.index(folder) if folder in layers else len(layers)


@pytest.mark.parametrize("package", LAYERS)
def test_every_folder_has_a_layer(package):
    assert {path.parent.name for path in (ROOT / package).glob("*/__init__.py")} <= set(LAYERS[package])


@pytest.mark.parametrize("package", PACKAGES)
def test_imports_run_one_way(package):
    upwards = [
        f"{path.relative_to(ROOT)} imports {module}"
        for path in (ROOT / package).rglob("*.py")
        for module in imported_modules(path)
        if module.partition(".")[0] in PACKAGES
        and height(module) > height(".".join(path.relative_to(ROOT).with_suffix("").parts))
    ]
    assert not upwards


def test_commands_start_without_torch():
    assert {"run", "sweep", "search"} <= set(COMMANDS)
    modules = ", ".join(f"benchmarks.{name}" for name in COMMANDS)
    code = f"import sys, {modules}; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "False\n"


@pytest.mark.parametrize(
    "page",
    [ROOT / "README.md", ROOT / "results/README.md", *sorted(ROOT.glob("docs/*.md"))],
    ids=lambda page: page.stem,
)
def test_docs_name_only_files_headings_and_tests_that_exist(page):
    text = page.read_text()
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / link if link else page
        assert linked.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]
            assert anchor in anchors, link
    for file, name in re.findall(r"`((?:common|methods|benchmarks|tests)/[\w/]+\.py)(?:::(\w+))?`", text):
        assert re.search(rf"\b{name}\b", (ROOT / file).read_text()), f"{file} {name}"
