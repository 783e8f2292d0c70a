"""Identify the code behind a result: paleoml's modules and the versions of their libraries.

Both are derived from `import` statements, including those inside functions, so there is no list
to maintain. No module is imported for this.
"""

import ast
import hashlib
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from paleoml.utils.libraries import get_library_version

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_INFRASTRUCTURE_MODULES = (
    "paleoml",
    "paleoml.execution.cache",
    "paleoml.execution.parallel",
    "paleoml.utils.progress",
)
"""Their imports compute no result, so they are not followed."""


@cache
def compute_fingerprint(module_name: str) -> str:
    """A hash of the source and library versions that `module_name` transitively imports."""
    paths = map(_index_sources().get, sorted(_find_dependencies([module_name])))
    sources = [path.read_text(encoding="utf-8") for path in paths if path]
    versions = get_dependency_versions([module_name])
    return hashlib.sha256(repr((module_name, sources, versions)).encode()).hexdigest()


def get_dependency_versions(module_names: Iterable[str]) -> dict[str, str]:
    """By import name, the version of Python and of each library that `module_names` import."""
    packages = {name.partition(".")[0] for name in _find_dependencies(module_names)}
    libraries = sorted(packages - sys.stdlib_module_names - {"paleoml"})
    python_version = f"{sys.version_info.major}.{sys.version_info.minor}"
    return {"python": python_version} | {name: get_library_version(name) for name in libraries}


@cache
def list_imports(module_name: str) -> frozenset[str]:
    """The dotted names that a paleoml module imports directly. Empty for any other module."""
    path = _index_sources().get(module_name)
    return frozenset(walk_imports(ast.parse(path.read_bytes())) if path else ())


def _find_dependencies(module_names: Iterable[str]) -> set[str]:
    visited, pending = set[str](), set(module_names)
    while pending:
        visited.add(name := pending.pop())
        if name not in _INFRASTRUCTURE_MODULES:
            pending |= list_imports(name) - visited
    return visited


def walk_imports(node: ast.AST, package: str = "") -> Iterator[str]:
    """Yield the dotted names that `node` imports. Relative imports start from `package`."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield (module := resolve_name("." * node.level + (node.module or ""), package))
        yield from (f"{module}.{alias.name}" for alias in node.names)  # may be submodules
    elif not isinstance(node, ast.expr):  # an expression contains no statement
        for child in ast.iter_child_nodes(node):
            yield from walk_imports(child, package)


@cache
def _index_sources() -> dict[str, Path]:
    """By module name. Unlike a path lookup, this is case-sensitive on Windows and macOS too."""
    sources = {}
    for path in _PACKAGE_DIRECTORY.rglob("*.py"):
        parts = path.relative_to(_PACKAGE_DIRECTORY).with_suffix("").parts
        sources[".".join(("paleoml", *parts)).removesuffix(".__init__")] = path
    return sources
