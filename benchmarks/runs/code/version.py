"""Which code decides a method's result, and its two fingerprints.

The files on disk are read, whether git tracks them or not. From the method's class, every name that is used is
followed to its definition, across files. What is never reached, such as another method, does not count.
"""

import importlib.util
import site
import sys
from collections.abc import Iterable
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

import common
from benchmarks.runs.code.definitions import EVERYTHING, ON_IMPORT, Reference, Statement, parse_definitions
from benchmarks.runs.code.loaded import Describer, matches_source
from benchmarks.runs.fingerprints import fingerprint
from benchmarks.runs.records import Code
from common.runtime.progress import log
from common.training.method import Method

# The shared code is all that these use, and all of these folders of `common`.
SHARED_MODULES = ("benchmarks.runs.training", "common.evaluation.metrics")
SHARED_FOLDERS = ("adaptation", "clustering", "network")
# Modules that cannot change a result, or whose whole effect is in the settings and the data's fingerprints.
INERT = (
    "benchmarks",
    "common.data.builtin",
    "common.data.cache",
    "common.data.formats",
    "common.runtime.cuda",
    "common.runtime.errors",
    "common.runtime.files",
    "common.runtime.locks",
    "common.runtime.progress",
    "common.runtime.stopping",
    "common.settings",
    "common.training.checkpoint",
    "common.training.hardware",
    "common.training.journal",
    "common.training.recipes",
)


def code_of(method: type) -> Code:
    """Return the fingerprints of the shared code, and of all other code that the class `method` reaches."""
    root = Path(common.__file__).parent
    files = [path for folder in SHARED_FOLDERS for path in (root / folder).rglob("*.py")]
    paths = [path.relative_to(root.parent).with_suffix("").parts for path in files]
    modules = [".".join(parts).removesuffix(".__init__") for parts in paths]
    packages = {base.__module__.partition(".")[0] for base in method.__mro__ if issubclass(base, Method)}
    reader = _Reader({"benchmarks", "common", "methods", *packages})
    shared = reader.reach(Reference(module, EVERYTHING) for module in (*SHARED_MODULES, *modules))
    describer = Describer(reader.has_source)
    description = describer.describe(method)
    # A class with a file is described by its name alone. Leaving that out lets classes share their pre-training.
    reached = reader.reach(describer.uses) | (set() if isinstance(description, str) else {repr(description)})
    return Code(shared=_fingerprint(shared), method=_fingerprint(reached))


def _fingerprint(texts: set[str]) -> str:
    return fingerprint(text.encode(errors="backslashreplace") for text in sorted(texts))


class _Reader:
    """Follows references through the user's files and the installed `packages`, but through no other library."""

    def __init__(self, packages: set[str]) -> None:
        self.packages = packages
        self.seen: set[Reference] = set()
        self.tables: dict[str, dict[str, list[Statement]] | None] = {}

    def reach(self, references: Iterable[Reference]) -> set[str]:
        """Return the text of all that the references lead to, apart from what an earlier call returned."""
        texts, waiting = set(), list(references)
        while waiting:
            if (reference := waiting.pop()) in self.seen:
                continue
            self.seen.add(reference)
            statements = self._statements(reference)
            waiting += [used for statement in statements for used in statement.uses]
            if text := "".join(statement.text for statement in statements):
                texts.add(f"{reference.module}:{reference.name} {text}")
        return texts

    def has_source(self, module: str) -> bool:
        return self._table(module) is not None

    def _statements(self, reference: Reference) -> list[Statement]:
        module, name = reference
        table = self._table(module)
        names = table if table is not None else [name for name in vars(sys.modules[module]) if name[:2] != "__"]
        if name == EVERYTHING:
            return [Statement("", tuple(Reference(module, name) for name in names))]
        if name not in names:  # a local variable, a built-in, or a module of this package
            is_package = name != ON_IMPORT and getattr(_find(module), "submodule_search_locations", None)
            return [Statement("", (Reference(f"{module}.{name}", EVERYTHING),))] if is_package else []
        if table is not None:
            return [*table[name], Statement("", (Reference(module, ON_IMPORT),))]
        describer = Describer(self.has_source)
        return [Statement(repr(describer.describe(getattr(sys.modules[module], name))), tuple(describer.uses))]

    def _table(self, module: str) -> dict[str, list[Statement]] | None:
        """Return a module's definitions: none for a library, and None if only the loaded module can tell them."""
        if module not in self.tables:
            self.tables[module] = self._read(module)
        return self.tables[module]

    def _read(self, module: str) -> dict[str, list[Statement]] | None:
        package = module.partition(".")[0]
        if module == "__main__":  # a notebook, or a script whose other lines only start runs
            return None
        inert = module not in SHARED_MODULES and any(f"{module}.".startswith(f"{name}.") for name in INERT)
        if inert or package in sys.stdlib_module_names or (package not in self.packages and _is_library(package)):
            return {}
        spec, loaded = _find(module), sys.modules.get(module)
        if spec is None or not str(spec.origin).endswith(".py") or not Path(str(spec.origin)).is_file():
            return None if loaded and package in self.packages and not hasattr(loaded, "__path__") else {}
        source = Path(str(spec.origin)).read_bytes()
        try:
            if loaded is None or matches_source(loaded, source):
                return parse_definitions(source, module, spec.parent or "")
        except SyntaxError:
            if loaded is None:  # it cannot be imported either, so it plays no part
                return {}
        log.warning("%s differs from what Python has loaded. The loaded code is run and recorded.", spec.origin)
        return None


def _find(module: str) -> ModuleSpec | None:
    """Find a module's file without importing it or its package."""
    if module in sys.modules:
        return getattr(sys.modules[module], "__spec__", None)
    package = module.rpartition(".")[0]
    if not package:
        return importlib.util.find_spec(module) if module else None
    folders = getattr(_find(package), "submodule_search_locations", None)
    return PathFinder.find_spec(module.rpartition(".")[2], list(folders)) if folders else None


def _is_library(package: str) -> bool:
    spec = _find(package)
    places = [spec.origin or "", *(spec.submodule_search_locations or [])] if spec else []
    installed = [*site.getsitepackages(), site.getusersitepackages()]
    return any(
        "site-packages" in Path(place).parts or any(Path(place).is_relative_to(folder) for folder in installed)
        for place in places
    )
