import pkgutil
import sys
from importlib import import_module

import pytest

import benchmarks
from benchmarks import sections, stage_times
from benchmarks.__main__ import BENCHMARK_NAMES
from benchmarks.processes import measure_process
from benchmarks.result_table import ResultTable

MODULE_NAMES = {module.name for module in pkgutil.iter_modules(benchmarks.__path__)}
MODULE_NAMES -= {"cleanlab_ranking", "mapie_fit"}  # they run in their peers' environments


@pytest.mark.parametrize("name", sorted({*MODULE_NAMES, *BENCHMARK_NAMES}))
def test_module_imports_without_data(name):
    module = import_module(f"benchmarks.{name}")
    if name in BENCHMARK_NAMES:
        assert callable(module.main)


def test_a_failed_process_is_recorded_and_later_rows_are_measured(monkeypatch, capsys):
    monkeypatch.setattr(sections, "failures", [])
    scripts = {
        "failing": "raise SystemExit('expected message')",
        "allocating": "import time; block = b'x' * 200_000_000; time.sleep(1)",
    }
    with ResultTable("Title") as table:
        for name, script in scripts.items():
            with table.add_row(name) as row:
                row |= measure_process([sys.executable, "-c", script], ".")
    assert sections.failures == ["failing"]
    assert "exited with 1:\nexpected message" in capsys.readouterr().out
    assert 200 < table.rows["allocating"]["RSS MB"] < 300


def test_a_stage_lasts_until_the_next_one_starts(monkeypatch):
    lines = {1: "Running stage 'train@a':", 3: "Tuning", 6: "50%\rRunning stage 'index':", 8: ""}

    def generate_lines():
        for seconds, line in lines.items():
            monkeypatch.setattr(stage_times, "perf_counter", lambda seconds=seconds: seconds)
            yield line

    assert dict(stage_times.time_stages(generate_lines())) == {"train@a": 5, "index": 2}


@pytest.mark.parametrize(("name", "option"), [("training", "--cases=x"), ("intervals", "--x")])
def test_an_unknown_option_or_value_stops_a_section(name, option, capsys):
    with pytest.raises(SystemExit):
        sections.run_section(name, [option])
    assert f"benchmarks {name}: error" in capsys.readouterr().err
