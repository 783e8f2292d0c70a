"""Derive the source files that a stage runs from the import graph.

DVC gives all instances of a `foreach` stage one list of paths. It holds an interpolated path for
the instance's own packages, and the union of the shared code that the instances import.

DVC parses and rewrites all of `dvc.lock` after each stage, so the lists are kept short. The core,
which all of a study's stages but at most one import, is listed once, by the stage `core`; the
others depend on that stage's digest of it.
"""

import ast
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from paleoml.config.settings import Params
from paleoml.execution.fingerprints import list_imports
from paleoml.modalities.registry import MODALITIES
from paleoml.pipeline.stages import CORE_DIGEST_PATH, CORE_STAGE, STAGES, StageSpec
from paleoml.utils.files import hash_file, write_text

_SOURCE_DIRECTORY = Path("src")
_PACKAGE_DIRECTORY = _SOURCE_DIRECTORY / "paleoml"
_MODALITIES_DIRECTORY = _PACKAGE_DIRECTORY / "modalities"
_PAPERS_DIRECTORY = _PACKAGE_DIRECTORY / "papers"
_SPLIT_DIRECTORIES = (
    _PACKAGE_DIRECTORY,
    _PACKAGE_DIRECTORY / "pipeline",
    _MODALITIES_DIRECTORY,
    _PAPERS_DIRECTORY,
)
"""Their children are independent of each other, so these are never listed whole."""
_MAX_LISTED_FILE_COUNT = 4
"""A stage that imports more files of any other directory depends on the whole directory."""

RESULT_NEUTRAL_MODULES = (
    "paleoml.api",
    "paleoml.execution",
    "paleoml.pipeline.index",
    "paleoml.pipeline.live_tracking",
    "paleoml.pipeline.locks",
    "paleoml.pipeline.ownership",
    "paleoml.pipeline.publishing",
    "paleoml.tracking.lookup",
    "paleoml.utils.progress",
)
"""Modules and packages that change no result of a stage that imports them."""


def list_code_dependencies(spec: StageSpec, params: Params) -> list[str]:
    """Return POSIX paths relative to the repository's root, the working directory."""
    core_paths = _list_core_paths(params)
    if spec is CORE_STAGE:
        paths = core_paths
    else:
        instance_paths, files = _find_stage_code(spec, params)
        files = {file for file in files if not any(map(file.is_relative_to, core_paths))}
        paths = [CORE_DIGEST_PATH, *instance_paths, *_collapse_paths(_PACKAGE_DIRECTORY, files)]
    return [path.as_posix() for path in paths]


def run_core_stage(params: Params, _name: str) -> None:
    files = (file for path in _list_core_paths(params) for file in _list_files(path))
    lines = sorted(f"{hash_file(file)}  {file.as_posix()}\n" for file in files)
    write_text(CORE_DIGEST_PATH, "".join(lines))


def _list_core_paths(params: Params) -> list[Path]:
    specs = [spec for spec in STAGES.values() if spec.foreach == "studies"]
    stage_counts = Counter(file for spec in specs for file in _find_stage_code(spec, params)[1])
    files = {file for file, count in stage_counts.items() if count >= len(specs) - 1}
    return list(_collapse_paths(_PACKAGE_DIRECTORY, files))


def _find_stage_code(spec: StageSpec, params: Params) -> tuple[list[Path], set[Path]]:
    """Return the interpolated paths of an instance's own packages, and the shared files."""
    files = _find_source_files(spec.entry_modules)
    instance_paths = []
    match spec.foreach:
        case "studies":
            instance_paths = [_MODALITIES_DIRECTORY / "${item.prepare.kind}"]
            for kind in MODALITIES:
                files |= _find_shared_files(_MODALITIES_DIRECTORY / kind)
        case "papers":
            instance_paths = [
                _PAPERS_DIRECTORY / "${item.code.package}",
                _MODALITIES_DIRECTORY / "${item.code.kind}",
            ]
            for code in (paper.code for paper in params.papers.values()):
                files |= _find_shared_files(
                    _PAPERS_DIRECTORY / code["package"], _MODALITIES_DIRECTORY / code["kind"]
                )
        case "finds":
            # The entry is only a path, and DVC cannot look up another section by `${key}`.
            for name in params.finds:
                directory = _MODALITIES_DIRECTORY / params.studies[name].prepare["kind"]
                files |= _list_files(directory) | _find_shared_files(directory)
    return instance_paths, files


def _find_shared_files(*package_directories: Path) -> set[Path]:
    """Return the files outside these packages that the packages import."""
    package_files = {path for directory in package_directories for path in _list_files(directory)}
    modules = (
        path.relative_to(_SOURCE_DIRECTORY) for path in package_files if path.suffix == ".py"
    )
    names = (".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in modules)
    return _find_source_files(names) - package_files


def _find_source_files(module_names: Iterable[str]) -> set[Path]:
    """Return the transitively imported modules, and the data files beside them that they name."""
    files, visited, pending = set[Path](), {"paleoml"}, set(module_names)
    while pending:
        visited.add(name := pending.pop())
        base = _SOURCE_DIRECTORY.joinpath(*name.split("."))
        paths = (base / "__init__.py", base.with_suffix(".py"))
        # An imported class can match a file name where the file system ignores case.
        if name.islower() and (path := next(filter(Path.is_file, paths), None)):
            source = path.read_text("utf-8")
            data_files = (file for file in path.parent.glob("*.*") if file.suffix != ".py")
            files |= {path, *(file for file in data_files if f'"{file.name}"' in source)}
            imports = {name.rpartition(".")[0], *list_imports(name)}  # with the parent package
            pending |= set(filter(_affects_results, imports)) - visited
    return files


def _affects_results(name: str) -> bool:
    neutral_prefixes = tuple(f"{module}." for module in RESULT_NEUTRAL_MODULES)
    return name.startswith("paleoml.") and not f"{name}.".startswith(neutral_prefixes)


def _collapse_paths(path: Path, files: set[Path]) -> Iterator[Path]:
    """Yield few paths at or below `path` that hold all of `files`."""
    contents = _list_files(path)
    if not (used_files := contents & files):
        return
    is_listed_whole = used_files == contents or len(used_files) > _MAX_LISTED_FILE_COUNT
    if is_listed_whole and path not in _SPLIT_DIRECTORIES:
        yield path
    else:
        for child in sorted(path.iterdir(), key=lambda child: child.name):
            yield from _collapse_paths(child, files)


def _list_files(path: Path) -> set[Path]:
    return set(filter(_has_content, path.rglob("[!.]*.*") if path.is_dir() else [path]))


def _has_content(path: Path) -> bool:
    """False for bytecode, and for an `__init__.py` that holds only a docstring."""
    if path.name == "__init__.py":
        return not all(isinstance(node, ast.Expr) for node in ast.parse(path.read_bytes()).body)
    return "__pycache__" not in path.parts
