"""Import Great Expectations without the libraries that our suites never call.

They take more than half of the time and the memory of its import.
"""

import builtins
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any

OPTIONAL_PACKAGES = ("sqlalchemy", "psycopg2", "google", "boto3", "botocore", "azure")
"""Its extras for databases and clouds. If their import fails, it works without them."""
_DEFERRED_MODULES = ("altair", "jsonschema", "mistune")


class _DeferredModule:
    """Imports the module `name` on the first access to an attribute."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name), attribute)


@contextmanager
def defer_unused_imports(hidden_packages: Sequence[str] = ()) -> Iterator[None]:
    """Change only Great Expectations' own import statements, so other threads are unaffected.

    Its imports of `hidden_packages` fail. Hide none in a user's program, which may need them.
    """
    default_import = builtins.__import__

    def import_if_used(
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> Any:
        if globals and globals.get("__name__", "").startswith("great_expectations."):
            if name.partition(".")[0] in hidden_packages:
                raise ModuleNotFoundError(name=name)
            if name in _DEFERRED_MODULES and not fromlist:
                return _DeferredModule(name)
            if (name, fromlist) == ("scipy", ("stats",)):
                return SimpleNamespace(stats=_DeferredModule("scipy.stats"))
        return default_import(name, globals, locals, fromlist, level)

    builtins.__import__ = import_if_used
    try:
        yield
    finally:
        builtins.__import__ = default_import
