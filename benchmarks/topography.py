"""Dental topography against signDNE and other tools' published values, and on a very dense scan."""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import trimesh

import paleoml
from benchmarks.common import (
    MOLAR_DIRECTORY,
    create_peer_environment,
    find_reference_directory,
    print_table,
)
from paleoml.sources.synthetic_crowns import generate_crown

TIMER_SCRIPT = Path(__file__).with_name("topography_timer.py")


def main() -> None:
    compare_with_reference_values()
    with TemporaryDirectory() as directory:
        tooth_paths = [
            Path(directory, f"{path.stem}.ply") for path in sorted(MOLAR_DIRECTORY.iterdir())[5::20]
        ]
        for path in tooth_paths:
            trimesh.load(MOLAR_DIRECTORY / f"{path.stem}.off", process=False).export(path)
        runs = {"signDNE": time_tool(create_peer_environment("signdne"), "signDNE", tooth_paths)}
        runs |= {
            measures: time_tool(sys.executable, measures, tooth_paths)
            for measures in ("ariadne", "dne,rfi,opcr", "features")
        }
        table = pd.DataFrame(runs).T
        table["speedup"] = table.seconds["signDNE"] / table.seconds
        print_table(f"A real tooth, read and measured: the median of {len(tooth_paths) - 1}", table)

        dense_mesh = generate_crown("selenodont", np.random.default_rng(0), resolution=1000)
        runs = {}
        for suffix in (".ply", ".stl", ".obj"):
            path = Path(directory, "dense").with_suffix(suffix)
            trimesh.Trimesh(dense_mesh.vertices, dense_mesh.faces, process=False).export(path)
            runs[suffix] = time_tool(
                sys.executable, "dne,rfi,opcr,slope,ariadne,features", [tooth_paths[0], path]
            )
        print_table(
            f"Every measure of a synthetic crown of {len(dense_mesh.faces):,} faces",
            pd.DataFrame(runs).T,
        )


def time_tool(python: Path | str, tool_name: str, files: list[Path]) -> dict[str, float]:
    process = subprocess.run(
        [python, "-I", TIMER_SCRIPT, tool_name, *files], check=True, stdout=subprocess.PIPE
    )
    return json.loads(process.stdout.splitlines()[-1])


def compare_with_reference_values() -> None:
    directory = find_reference_directory("topography")
    if directory is None:
        print("The other tools' values are not beside PALEOML_MIRROR, so are not compared.\n")
        return
    pairs = []
    column_names = {"DNE": "dne", "convex_DNE": "dne_convex", "concave_DNE": "dne_concave"}
    column_names |= {"RFI_log": "rfi", "RFI": "rfi", "OPCR": "opcr", "mean_slope_deg": "slope"}
    expected = pd.read_csv(directory / "molar/vignette_values.csv").drop_duplicates(
        ["mesh", "metric"]
    )
    for row in expected[expected.metric.isin(column_names)].itertuples():
        actual = paleoml.measure(directory / f"molar/{row.mesh}.ply").iloc[0]
        pairs.append(
            ("molaR", column_names[row.metric], actual[column_names[row.metric]], row.value)
        )
    expected = pd.read_csv(directory / "morphotester/expected_morphoresults.txt", sep="\t")
    for _, row in expected.iterrows():
        actual = paleoml.measure(
            directory / "morphotester" / row.Filename, convention="morphotester"
        ).iloc[0]
        pairs += [
            ("MorphoTester", column_names[metric], actual[column_names[metric]], row[metric])
            for metric in ("DNE", "RFI", "OPCR")
        ]
    meshes = (
        directory / f"signdne/{name}.ply"
        for name in ("normal", "low", "high", "noise1", "noise2", "smooth")
    )
    matlab_values = np.loadtxt(directory / "signdne/MATLAB_dnes.txt", delimiter=",")
    pairs += [
        ("MATLAB", "ariadne", *values)
        for values in zip(paleoml.measure(*meshes).ariadne, matlab_values, strict=True)
    ]

    table = pd.DataFrame(pairs, columns=["tool", "measure", "actual", "expected"])
    table["difference"] = (table.actual - table.expected).abs()
    table["percent"] = 100 * table.difference / table.expected
    print_table(
        "The maximum differences",
        table.groupby(["tool", "measure"])[["difference", "percent"]].max(),
    )
