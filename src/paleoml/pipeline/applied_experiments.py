"""Move `candidate`, and keep the store, when a DVC experiment is applied.

`dvc exp apply` runs no stage and no hook, and leaves nothing for `dvc repro` to run. The commands
that read `candidate` therefore check first whether the workspace's bundle has been applied.
"""

import hashlib
import shutil
import subprocess
from pathlib import Path

from paleoml.inference.card import CARD_FILENAME
from paleoml.pipeline.outputs import StudyPaths
from paleoml.tracking import location
from paleoml.tracking.lookup import find_local_bundle
from paleoml.tracking.references import CANDIDATE, Reference
from paleoml.utils.files import hash_file, write_text

_LOCK_PATH = Path("dvc.lock")
_APPLIED_REVISIONS = ("refs/exps/exec/EXEC_APPLY", "HEAD")
"""The experiment that `dvc exp apply` last applied, and the last commit."""


def follow_applied_experiment(reference: Reference) -> None:
    """Update `candidate`, if `reference` depends on it."""
    if reference.alias != CANDIDATE and not reference.is_bare_name:
        return
    paths = StudyPaths.for_study(reference.name)
    card_path = paths.bundle / CARD_FILENAME
    if not (location.store_exists() and card_path.is_file() and paths.registration.is_file()):
        return
    card_sha256 = hash_file(card_path)
    if (bundle := find_local_bundle(reference)) and (
        (reference.is_bare_name and bundle.is_production)
        or (bundle.directory / CARD_FILENAME).read_bytes() == card_path.read_bytes()
    ):
        return
    if not _is_applied(paths.registration):
        return

    from paleoml.tracking.registry import open_registry

    with open_registry(reference.name) as registry:
        version = registry.find_by_card(reference.name, card_sha256)
        # Workspaces that share a store would otherwise take the alias from each other on each read.
        if version and (version.is_unapplied or location.is_local()):
            registry.apply_version(version)


def exclude_store_from_git() -> None:
    """Make the store's `.gitignore` ignore itself, if git lists it as untracked.

    `dvc exp apply` stashes untracked files, which deletes all of a directory that has only those
    and ignored files.
    """
    path = location.STORE_DIRECTORY / ".gitignore"
    if path.is_file() and shutil.which("git"):
        command = ["git", "ls-files", "--others", "--exclude-standard", path.name]
        if subprocess.run(command, cwd=path.parent, capture_output=True, check=False).stdout:
            write_text(path, path.read_text("utf-8").replace("!.gitignore\n", ""))


def _is_applied(registration_path: Path) -> bool:
    """Whether `dvc.lock` lists this output of `register` in one of `_APPLIED_REVISIONS`."""
    if not (_LOCK_PATH.is_file() and shutil.which("git")):
        return False
    md5 = hashlib.md5(registration_path.read_bytes(), usedforsecurity=False).hexdigest()
    commands = (
        ["git", "grep", "--quiet", md5, revision, "--", str(_LOCK_PATH)]
        for revision in _APPLIED_REVISIONS
    )
    return any(
        subprocess.run(command, capture_output=True, check=False).returncode == 0
        for command in commands
    )
