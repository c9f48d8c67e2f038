"""A run knows the code that decides its result, and no other."""

import ast
import importlib
import json
import sys
import types
from pathlib import Path

import pytest

from benchmarks.runs.code import version
from benchmarks.runs.code.version import code_of
from methods import find_method
from tests.helpers import QUICK, ROOT, tiny_flags

MINE = '''
from dataclasses import dataclass

from common.settings import setting
from methods.baselines import SourceOnly
from my_helpers import scaled

OFFSET = 0.25


@dataclass(frozen=True)
class MineConfig(SourceOnly.Config):
    weight: float = setting(0.5, "the weight")


class Mine(SourceOnly):
    """A method of one's own."""

    Config = MineConfig

    def forward(self, source, target, streams):
        """Scale the losses."""
        losses = super().forward(source, target, streams)  # a comment
        return {name: scaled(loss, self.config.weight) + OFFSET for name, loss in losses.items()}


class Another(SourceOnly):
    def finish(self, epoch):
        return 1
'''
HELPERS = """
def scaled(loss, weight):
    return weight * loss


def unused():
    return 2
"""
HARMLESS_EDITS = [
    ("# a comment", "# another comment\n\n"),
    ("A method of one's own.", "Mine."),
    ('        """Scale the losses."""\n', ""),
    ('"the weight"', '"the weight of every loss"'),
    ("return 1", "return 3"),
    ("return 2", "return 3"),
]
DECISIVE_EDITS = [
    ("+ OFFSET", "- OFFSET"),
    ("OFFSET = 0.25", "OFFSET = 0.5"),
    ("weight * loss", "loss / weight"),
    ("    Config = MineConfig\n", "    Config = MineConfig\n    needs = 'target images'\n"),
]


@pytest.fixture
def write_files(tmp_path, monkeypatch):
    """A function that saves the user's two files with an edit, as if before starting Python again."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in ("my_method", "my_helpers"):
            sys.modules.pop(name, None)

    def write(old="", new=""):
        assert old in MINE + HELPERS
        (tmp_path / "my_method.py").write_text(MINE.replace(old, new))
        (tmp_path / "my_helpers.py").write_text(HELPERS.replace(old, new))
        importlib.invalidate_caches()
        forget()

    yield write
    forget()


@pytest.fixture(params=["file", "notebook"])
def define(request, write_files, monkeypatch):
    """A function that defines the class `Mine` with an edit: in a file, or in a cell that has no file."""

    def defined(old="", new=""):
        write_files(old, new)
        if request.param == "file":
            return find_method("my_method:Mine")
        monkeypatch.setitem(sys.modules, "__main__", notebook := types.ModuleType("__main__"))
        exec(compile(MINE.replace(old, new), f"<cell {len(new)}>", "exec"), vars(notebook))
        return notebook.Mine

    return defined


def test_edits_that_cannot_change_the_result_keep_the_code(define):
    original = code_of(define())
    assert [edit for edit in HARMLESS_EDITS if code_of(define(*edit)) != original] == []


def test_each_edit_that_can_change_the_result_gives_other_code(define):
    codes = [code_of(define()), *(code_of(define(*edit)) for edit in DECISIVE_EDITS)]
    assert len({code.method for code in codes}) == len(codes)
    assert {code.shared for code in codes} == {code_of(find_method("daps")).shared}


def test_a_file_that_was_edited_after_its_import_does_not_stand_for_the_loaded_class(write_files, tmp_path, caplog):
    write_files("+ OFFSET", "- OFFSET")
    edited = code_of(find_method("my_method:Mine"))
    write_files()
    loaded = find_method("my_method:Mine")
    (tmp_path / "my_method.py").write_text(MINE.replace("+ OFFSET", "- OFFSET"))
    assert code_of(loaded) != edited
    assert "my_method.py differs from what Python has loaded" in caplog.text


def test_a_function_that_a_notebook_puts_into_a_method_counts(monkeypatch):
    daps = find_method("daps")
    codes = {code_of(daps)}
    for losses in ("{}", "{'size': outputs.embeddings.sum()}"):
        monkeypatch.setattr(daps, "target_reid", eval(f"lambda self, outputs: {losses}", {"__name__": "__main__"}))
        codes.add(code_of(daps))
    assert len(codes) == 3


@pytest.mark.parametrize(
    ("file", "changed"),
    [
        ("methods/daps/method.py", {"method"}),
        ("methods/fous/method.py", set()),
        ("common/training/trainer.py", {"shared"}),
        ("common/data/views.py", {"shared"}),
        ("common/evaluation/search.py", {"shared"}),
        ("benchmarks/rendering/tables.py", set()),
    ],
)
def test_an_edit_to_the_package_counts_where_daps_uses_it(file, changed, monkeypatch):
    original, read_bytes = code_of(find_method("daps")), Path.read_bytes
    tree = ast.parse((ROOT / file).read_text())
    for function in [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]:
        function.body.append(ast.parse("edited = True").body[0])
    edited = ast.unparse(tree).encode()
    monkeypatch.setattr(Path, "read_bytes", lambda path: edited if path == ROOT / file else read_bytes(path))
    monkeypatch.setattr(version, "matches_source", lambda *_: True)  # as if Python had been started again
    assert {part for part, value in code_of(find_method("daps")) if value != getattr(original, part)} == changed


def test_an_edited_method_is_trained_again_and_the_old_run_stays(write_files, pair, tmp_path, run_command):
    def run(*edit):
        write_files(*edit)
        _, output, log = run_command(*tiny_flags("my_method:Mine", pair, tmp_path, **QUICK | {"epochs": 1}), "--json")
        return json.loads(output)["runs"][0]["folder"], log

    first, _ = run()
    assert f"Already finished: {first}" in run(*HARMLESS_EDITS[0])[1]
    second, log = run(*DECISIVE_EDITS[0])
    assert f"The code has changed since {first} finished" in log
    assert {str(path.parent) for path in tmp_path.rglob("record.json")} == {first, second} != {first}
