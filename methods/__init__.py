"""One package for each paper, holding only what that paper adds."""

import importlib
from typing import TYPE_CHECKING, Any

from common.runtime.errors import UserError

if TYPE_CHECKING:
    from common.training.method import Method
    from common.training.recipes import Recipe

# In the order of the tables. Classes are named, not imported, so that listing them needs no torch.
METHODS = {
    "source-only": "methods.baselines:SourceOnly",
    "source-bn": "methods.baselines:TargetStatistics",
    "daps": "methods.daps:DAPS",
    "ddam": "methods.ddam:DDAM",
    "fous": "methods.fous:FOUS",
    "dsca": "methods.dsca:DSCA",
    "tact": "methods.tact:TACT",
    "oracle": "methods.baselines:Oracle",
}
# These rest on a public detector, which lies outside the papers' setting. They run only where they are named.
REFERENCE_METHODS = {
    "off-the-shelf": "methods.off_the_shelf:OffTheShelf",
    "label-free": "methods.label_free:LabelFree",
}
# Each class's `title`, for the rows of a table that have no record to take it from.
TITLES = {
    "source-only": "Source only",
    "source-bn": "Source only + target BN",
    "daps": "DAPS",
    "ddam": "DDAM-PS",
    "fous": "FOUS",
    "dsca": "DSCA",
    "tact": "TACT (ours)",
    "oracle": "Oracle (target labels)",
    "off-the-shelf": "Off the shelf",
    "label-free": "Label-free",
}
# The methods that have a recipe of their own choice, unless the user names one.
DEFAULT_RECIPES: dict[Any, "Recipe"] = {"label-free": "medium"}


def find_method(name: str) -> "type[Method]":
    """A method by its name, or any importable one as `package.module:Class`."""
    known = METHODS | REFERENCE_METHODS
    module, _, attribute = known.get(name, name).partition(":")
    if not module or not attribute:
        raise UserError(f"unknown method '{name}'. Choose from {', '.join(known)}, or give package.module:Class.")
    try:
        method = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, TypeError) as error:
        raise UserError(f"cannot import the method '{name}': {error}") from error

    from common.training.method import Method

    if not (isinstance(method, type) and issubclass(method, Method)):
        raise UserError(f"'{name}' is not a subclass of common.training.method.Method")
    return method
