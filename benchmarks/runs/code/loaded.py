"""Code as Python has loaded it, for classes that have no source file or whose file has changed since."""

import ast
import dis
import inspect
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch

from benchmarks.runs.code.definitions import EVERYTHING, Reference

SCALARS = (type(None), bool, int, float, complex, str, bytes)


def instructions(code: CodeType) -> list[Any]:
    """Return a function's signature and bytecode, without line numbers or its docstring."""
    steps = [step for step in dis.get_instructions(code) if step.opname not in ("NOP", "EXTENDED_ARG")]
    listed: list[Any] = [code.co_varnames, code.co_argcount, code.co_kwonlyargcount]
    for step in steps:
        argument = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        if step.opcode in dis.hasjrel:
            argument = sum(other.offset < step.argval for other in steps)
        elif isinstance(argument, frozenset):
            argument = sorted(map(repr, argument))
        listed.append((step.opname, instructions(argument) if isinstance(argument, CodeType) else repr(argument)))
    return listed


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _functions(member: Any) -> list[Any]:
    """Return the functions behind a property or a class method. Any other member stands for itself."""
    if isinstance(member, property):
        return [member.fget, member.fset]
    if isinstance(member, cached_property):
        return [member.func]
    return [member.__func__ if isinstance(member, classmethod | staticmethod) else member]


class Describer:
    """Turns classes, functions and the values that they use into nested lists that are equal in every process.

    It stops at whatever `has_source` says can be read from a file, and notes that in `uses` instead.
    """

    def __init__(self, has_source: Callable[[str], bool]) -> None:
        self.has_source = has_source
        self.uses: list[Reference] = []
        self._open: list[int] = []  # the values that are being described, since a value can contain itself

    def describe(self, value: Any) -> Any:
        """Return the description of any value. Two values that behave differently get different ones."""
        if type(value) in SCALARS:
            return repr(value)
        if id(value) in self._open:
            return self._open.index(id(value))
        self._open.append(id(value))
        description = self._parts(value)
        self._open.pop()
        return description

    def _parts(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            self.uses.append(Reference(value.__name__, EVERYTHING))
            return value.__name__
        if isinstance(value, type | FunctionType):
            return self._definition(value)
        if isinstance(value, torch.Tensor):
            return repr((value.dtype, value.tolist()))
        if isinstance(value, dict):
            return [self.describe(item) for item in value.items()]
        if isinstance(value, set | frozenset):
            return sorted(repr(self.describe(item)) for item in value)
        if isinstance(value, list | tuple):
            return [self.describe(item) for item in value]
        if isinstance(value, Iterator):  # Looking at its items would use them up.
            return []
        if inspect.isfunction(wrapped := getattr(value, "__wrapped__", None)):
            return self.describe(wrapped)
        try:
            reduced = value.__reduce_ex__(4)  # what pickle would store
        except (TypeError, RuntimeError):
            return type(value).__qualname__
        return self.describe([list(part) if isinstance(part, Iterator) else part for part in reduced])

    def _definition(self, value: type | FunctionType) -> Any:
        """Describe a class or function by its name if a file defines it, and otherwise by its content."""
        module = inspect.getmodule(value)
        outermost = value.__qualname__.partition(".")[0]
        if module and self.has_source(module.__name__) and getattr(module, outermost, None) is not None:
            made_at_run_time = "<" in value.__qualname__ or (
                "." not in value.__qualname__ and getattr(module, outermost) is not value
            )
            if not made_at_run_time:
                self.uses.append(Reference(module.__name__, outermost))
                return f"{module.__name__}:{value.__qualname__}"
        if isinstance(value, FunctionType):
            return self._function(value)
        members = {
            name: _functions(member)
            for name, member in sorted(vars(value).items())
            if not name.startswith(("__", "_abc_")) or inspect.isfunction(_functions(member)[0])
        }
        return self.describe([value.__name__, value.__bases__, members])

    def _function(self, function: FunctionType) -> Any:
        """Describe a function's bytecode, and the global variables, enclosed variables and defaults that it uses."""
        steps = [step for code in _nested(function.__code__) for step in dis.get_instructions(code)]
        self.uses += [Reference(step.argval, EVERYTHING) for step in steps if step.opname == "IMPORT_NAME"]
        names = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
        values = {name: function.__globals__[name] for name in names if name in function.__globals__}
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        defaults = [function.__defaults__, function.__kwdefaults__]
        return [instructions(function.__code__), self.describe([values, enclosed, defaults])]


@cache
def _compiled(source: bytes) -> tuple[ast.Module, frozenset[CodeType]]:
    tree = ast.parse(source)
    return tree, frozenset(_nested(compile(tree, "", "exec", dont_inherit=True)))


def matches_source(module: ModuleType, source: bytes) -> bool:
    """Say whether the module's functions and constants are those of `source`.

    They are not if the file was edited after its import, or if a notebook has put its own code in their place.
    """
    tree, codes = _compiled(source)

    def is_current(function: Any) -> bool:
        function = inspect.unwrap(function) if callable(function) else function
        if not isinstance(function, FunctionType):
            return True
        if function.__code__.co_filename != module.__file__:
            return function.__module__ != "__main__"
        code = function.__code__
        namesakes = (other for other in codes if other.co_name == code.co_name)
        return code in codes or instructions(code) in map(instructions, namesakes)

    def scope_matches(owner: Any, body: list[ast.stmt]) -> bool:
        members = vars(owner)
        for name, literal in _constants(body).items():
            if type(members.get(name, owner)) in SCALARS and members[name] != literal:
                return False
        for node in body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name not in members:
                return False
            if isinstance(node, ast.ClassDef) and not scope_matches(members[node.name], node.body):
                return False
        defined = [member for member in members.values() if not isinstance(member, type | ModuleType)]
        return all(is_current(function) for member in defined for function in _functions(member))

    return scope_matches(module, tree.body)


def _constants(body: list[ast.stmt]) -> dict[str, Any]:
    """Return the names that these statements set to a literal, apart from those that a function may change."""
    constants = {}
    for node in body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Constant):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            constants[ast.unparse(target)] = node.value.value
    if not constants:
        return constants
    parts = [part for node in body for part in ast.walk(node)]
    changing = {name for part in parts if isinstance(part, ast.Global) for name in part.names}
    return {name: value for name, value in constants.items() if name not in changing}
