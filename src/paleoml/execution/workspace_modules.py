"""The user's own Python modules, which lie in the workspace and are not installed."""

import ast
import pkgutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

import cloudpickle

from paleoml.execution.fingerprints import walk_imports


def import_object(import_path: str) -> Any:
    """The workspace is searched last, so that none of its files can shadow a library."""
    if (workspace := str(Path.cwd())) not in sys.path:
        sys.path.append(workspace)
    return pkgutil.resolve_name(import_path)


def find_workspace_modules(dotted_names: Iterable[str]) -> dict[str, Path]:
    """By module name, the workspace's files that importing `dotted_names` transitively runs.

    The paths are relative to the workspace. No module is imported for this.
    """
    paths: dict[str, Path] = {}
    pending = list(dotted_names)
    while pending:
        for name in accumulate(pending.pop().split("."), "{}.{}".format):
            base = Path(*name.split("."))
            files = filter(Path.is_file, (base / "__init__.py", Path(f"{base}.py")))
            if name not in paths and (path := next(files, None)):
                paths[name] = path
                with suppress(SyntaxError, ImportError):  # importing it reports these
                    tree = ast.parse(path.read_bytes())
                    pending += walk_imports(tree, package=".".join(path.parent.parts))
    return dict(sorted(paths.items()))


def pickle_by_value(module_names: Iterable[str]) -> None:
    """Send these modules' classes with each job, since a worker may lack their files."""
    for name, path in find_workspace_modules(module_names).items():
        imported_path = getattr(sys.modules.get(name), "__file__", None)
        if imported_path and Path(imported_path).resolve() == path.resolve():  # not a library's
            cloudpickle.register_pickle_by_value(sys.modules[name])
