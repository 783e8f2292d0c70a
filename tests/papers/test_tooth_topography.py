from pathlib import Path

from paleoml.config.settings import PaperSettings
from paleoml.execution.parallel import use_workers
from paleoml.papers.tooth_topography.protocol import run_protocol
from paleoml.reporting.page import write_page


def test_accuracy_drops_when_nested_and_again_with_genera_held_out(mirror):
    settings = PaperSettings(data=mirror / "primate-molars" / "meshes")
    with use_workers(None):
        reproduction, sections = run_protocol(settings, Path())
    write_page(Path(), reproduction.title, sections)
    metrics = reproduction.get_metrics()
    reported, nested = (metrics[f"diet.{name}.same_protocol"] for name in ("as_reported", "nested"))
    assert reported > nested + 0.05 > metrics["diet.nested.groups_held_out"] + 0.1
    assert "model-labelled" in Path("index.html").read_text()
