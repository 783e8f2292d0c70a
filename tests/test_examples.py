import re
import runpy
import shlex
import subprocess
from pathlib import Path

import pytest
from typer.main import get_command

import paleoml
from paleoml.cli import app

ROOT = Path(__file__).parents[1]
COMMANDS = {name: c for name, c in get_command(app).commands.items() if not c.hidden}
MANUAL = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])


def test_notebook_predicts_expected_verdicts():
    namespace = runpy.run_path(str(ROOT / "examples" / "teeth.py"))
    verdicts = namespace["predictions"].set_index("id").verdict
    assert (verdicts["find-1"], verdicts["unit-slip"]) == ("confident", "unfamiliar")


@pytest.mark.parametrize("name", COMMANDS)
def test_command_examples_in_help_and_manual_parse(name):
    help_example = COMMANDS[name].epilog.removeprefix("Example: ")
    for line in [help_example, *re.findall(rf"^paleoml {name}\b.*", MANUAL, re.MULTILINE)]:
        _, command, *arguments = shlex.split(line, comments=True)
        assert COMMANDS[name].make_context(command, arguments).info_name == name


def test_manual_documents_every_public_name():
    page = (ROOT / "docs" / "python.md").read_text()
    assert [name for name in paleoml.__all__ if f"`{name}" not in page] == []


def test_bash_completes_commands_and_options():
    script = """eval "$(paleoml --show-completion bash)"
        for line in 'paleoml pred' 'paleoml train x --gr'; do
            COMP_WORDS=($line); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _paleoml_completion paleoml; echo "${COMPREPLY[@]}"
        done"""
    process = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True)
    assert process.stdout.split() == ["predict", "--group"]
