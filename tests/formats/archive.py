"""`1/workspace.tar.xz` was written by the release `bc0c3f6`, and must never be regenerated.

It holds `teeth/1`, `teeth/2` (in production) and `ungrouped/1`, trained on synthetic teeth, and the
predictions of each for `finds.csv`. It omits git's and DVC's caches, and the Data Docs' fonts.
"""

import tarfile
from pathlib import Path


def extract_workspace(output_directory):
    with tarfile.open(Path(__file__).parent / "1" / "workspace.tar.xz") as archive:
        archive.extractall(output_directory)
    return output_directory / "workspace"
