"""A source file as a table of its definitions, without anything that only people read."""

import ast
import importlib.util
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

EVERYTHING = "*"  # in place of a name: all that a module defines
ON_IMPORT = ""  # in place of a name: what importing a module does besides defining names


class Reference(NamedTuple):
    module: str
    name: str


@dataclass(frozen=True)
class Statement:
    """A statement at the top level of a file."""

    text: str  # equal for statements that differ only in layout, comments, docstrings, type hints or help texts
    uses: tuple[Reference, ...]


@cache
def parse_definitions(source: bytes, module: str, package: str) -> dict[str, list[Statement]]:
    """Return the statements that define each name. Those that may change anything else stand under `ON_IMPORT`."""
    body = [node for node in _WithoutProse().visit(ast.parse(source)).body if not _is_never_run(node)]
    functions = {node.name for node in body if isinstance(node, ast.FunctionDef)}
    table = defaultdict(list)
    for node in body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name, imported in _imports(node, package):
                table[name].append(Statement(repr(imported), (imported,)))
                table[ON_IMPORT].append(Statement("", (Reference(imported.module, ON_IMPORT),)))
            continue
        uses = [Reference(module, part.id) for part in ast.walk(node) if isinstance(part, ast.Name)]
        uses += [imported for part in ast.walk(node) for _, imported in _imports(part, package)]
        for name in _defined_names(node, functions):
            table[name].append(Statement(_dump(node), tuple(uses)))
    return dict(table)


def _imports(node: ast.AST, package: str) -> Iterator[tuple[str, Reference]]:
    """Yield each name that an import statement binds, and what it stands for."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            yield alias.asname or alias.name.partition(".")[0], Reference(alias.name, EVERYTHING)
    elif isinstance(node, ast.ImportFrom) and (package or not node.level):
        module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        for alias in node.names:
            yield ON_IMPORT if alias.name == "*" else alias.asname or alias.name, Reference(module, alias.name)


def _defined_names(node: ast.stmt, functions: set[str]) -> list[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        # A decorator from the same file may put the definition into a table, from which it is used without its name.
        parts = [part for decorator in node.decorator_list for part in ast.walk(decorator)]
        registered = any(isinstance(part, ast.Name) and part.id in functions for part in parts)
        return [node.name, ON_IMPORT] if registered else [node.name]
    if isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        targets = [part for target in targets for part in getattr(target, "elts", [target])]
        return [target.id if isinstance(target, ast.Name) else ON_IMPORT for target in targets]
    return [ON_IMPORT]


def _is_never_run(node: ast.stmt) -> bool:
    conditions = ("__name__ == '__main__'", "TYPE_CHECKING")
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) in conditions


def _dump(node: Any) -> str:
    """Like `ast.dump`, but without empty fields, of which each version of Python has different ones."""
    if isinstance(node, ast.AST):
        fields = (f"{name}={_dump(value)}" for name, value in ast.iter_fields(node) if value not in (None, []))
        return f"{type(node).__name__}({','.join(fields)})"
    return f"[{','.join(map(_dump, node))}]" if isinstance(node, list) else repr(node)


class _WithoutProse(ast.NodeTransformer):
    """Removes docstrings, lines for the log, messages of errors, the type hints of functions, and help texts."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        logs = isinstance(node.value, ast.Call) and ast.unparse(node.value.func) in ("log.info", "log.warning")
        return None if logs or isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Pass(self, node: ast.Pass) -> None:
        return None

    def visit_arg(self, node: ast.arg) -> ast.AST:
        node.annotation = None
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = node.func.id if isinstance(node.func, ast.Name) else None
        if function == "setting":
            node.args = node.args[:1]
            node.keywords = [keyword for keyword in node.keywords if keyword.arg != "description"]
        elif function == "UserError":
            node.args = []
        return self.generic_visit(node)
