"""The manifest that Dataverse adds to a ZIP download of several files."""

import logging
import re
from collections import defaultdict
from zipfile import ZipFile, ZipInfo

from paleoml.utils.formatting import format_count, format_list

log = logging.getLogger(__name__)

MANIFEST_NAME = "MANIFEST.TXT"
_MAX_MANIFEST_BYTES = 100_000_000
_MEDIA_TYPE = r" \([^()/]+/[^()]+\) +"
_INCLUDED_LINE = re.compile(rf".+{_MEDIA_TYPE}\d+ bytes\.")
_OMITTED_LINES = {
    "over the server's ZIP size limit": re.compile(rf"(.+){_MEDIA_TYPE}skipped because .*"),
    "I/O error on the server": re.compile(rf"(.+){_MEDIA_TYPE}COULD NOT be downloaded.*"),
    "restricted": re.compile(r"(.+) IS RESTRICTED AND CANNOT BE DOWNLOADED"),
    "embargoed": re.compile(r"(.+) IS EMBARGOED AND CANNOT BE DOWNLOADED"),
    "unavailable": re.compile(r"(.+) IS [A-Z ]+ AND CANNOT BE DOWNLOADED"),
}


def inspect_manifest(archive: ZipFile, entry: ZipInfo) -> bool:
    """Return whether Dataverse wrote `entry`, and if so warn of the files that it omitted."""
    with archive.open(entry) as stream:
        text = stream.read(_MAX_MANIFEST_BYTES).decode("utf-8", errors="replace")
    is_manifest = False
    omitted_names, unknown_lines = defaultdict(list), []
    for line in filter(None, map(str.strip, text.splitlines())):
        if _INCLUDED_LINE.fullmatch(line):
            is_manifest = True
            continue
        for reason, pattern in _OMITTED_LINES.items():
            if match := pattern.fullmatch(line):
                is_manifest = True
                omitted_names[reason].append(match[1])
                break
        else:
            unknown_lines.append(repr(line))
    for reason, names in omitted_names.items():
        log.warning(
            "%s is incomplete: Dataverse left out %s (%s): %s.",
            archive.filename,
            format_count(len(names), "file"),
            reason,
            format_list(names),
        )
    if is_manifest and unknown_lines:
        log.warning(
            "%s in %s reports: %s.", MANIFEST_NAME, archive.filename, format_list(unknown_lines)
        )
    return is_manifest
