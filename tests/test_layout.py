import ast
import re
import subprocess
import sys

import pytest

from tests.helpers import ROOT


@pytest.mark.parametrize(("package", "forbidden"), [("common", {"methods", "benchmarks"}), ("methods", {"benchmarks"})])
def test_imports_run_one_way(package, forbidden):
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) else []
            assert not {name.partition(".")[0] for name in names} & forbidden, path


def test_commands_start_without_torch():
    commands = ", ".join(
        f"benchmarks.{name}"
        for name in ("run", "sweep", "cost", "evaluate", "report", "convert", "data", "search", "export")
    )
    code = f"import sys, {commands}; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "False\n"


def test_docs_name_only_files_and_tests_that_exist():
    for page in (ROOT / "README.md", ROOT / "results/README.md", *(ROOT / "docs").glob("*.md")):
        text = page.read_text()
        for link in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
        for file, name in re.findall(r"`((?:common|methods|benchmarks|tests)/[\w/]+\.py)(?:::(\w+))?`", text):
            assert re.search(rf"\b{name}\b", (ROOT / file).read_text()), f"{page.name}: {file} {name}"
