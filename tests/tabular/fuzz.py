"""Read mutated tables in the working directory: `python fuzz.py CASE_COUNT [SUFFIX ...]`.

Exits with an error on any exception but `InputError`, and past a limit on memory or time.
"""

import random
import resource
import signal
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import xlsxwriter
from writers import WRITERS, write_table

from paleoml.exceptions import InputError
from paleoml.modalities.table.numbers import DecimalNotation
from paleoml.tabular.reading import read_table

MAX_MEMORY_BYTES = 500_000_000
CASE_TIMEOUT_SECONDS = 10
CELLS = [
    "",
    "",
    "",
    "id",
    "CH",
    "ch",
    "CH (cm)",
    "mm",
    "Mean",
    "SD",
    "# a",
    "#",
    "* b",
    "Note:",
    '"',
]
CELLS += ["1,234", "3.212", "(4 cm)", "1e999", "9" * 400, "é", "a b c", 0, 1.5, -999]
FRAGMENTS = [
    b"",
    b"\0",
    b"\xff",
    b'"',
    b"\n",
    b";",
    b" ",
    b"<",
    b"0",
    b"99999",
    b"ZZ",
    b"-1",
    b"nan",
]


def mutate_bytes(content, rng):
    for _ in range(rng.randrange(4)):
        offset = rng.randrange(len(content) + 1)
        fragment = rng.choice(FRAGMENTS)
        content = content[:offset] + fragment + content[offset + rng.choice((0, len(fragment))) :]
    return content


def write_case(suffix, rng):
    rows = [rng.choices(CELLS, k=rng.randint(1, 5)) for _ in range(rng.randint(1, 7))]
    path = write_table(suffix, rows)
    if zipfile.is_zipfile(path) and rng.random() < 0.8:
        with zipfile.ZipFile(path) as archive:
            entries = {name: archive.read(name) for name in archive.namelist()}
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in entries.items():
                is_sheet = name.endswith(("sheet1.xml", "content.xml"))
                archive.writestr(name, mutate_bytes(content, rng) if is_sheet else content)
    else:
        path.write_bytes(mutate_bytes(path.read_bytes(), rng))
    return path


def check_file(path):
    table = read_table(path)
    assert len(table.header) == len(table.columns)
    notation = DecimalNotation.from_table(table)
    assert {len(notation.parse_cells(column).values) for column in table.columns} == {len(table)}


def run_cases(case_count, suffixes):
    with xlsxwriter.Workbook("stray.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column(0, 0, ["CH", 1])
        sheet.write(40_000, 1_000, "x")
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used_bytes + MAX_MEMORY_BYTES,) * 2)
    check_file(Path("stray.xlsx"))
    for seed in range(case_count):
        print(f"seed {seed}", end="\r", file=sys.stderr)
        signal.alarm(CASE_TIMEOUT_SECONDS)
        rng = random.Random(seed)
        with suppress(InputError):
            check_file(write_case(rng.choice(suffixes), rng))


if __name__ == "__main__":
    run_cases(int(sys.argv[1]), sys.argv[2:] or ["csv", "csv", "csv", *WRITERS])
