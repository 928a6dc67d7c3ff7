"""Every Python and Bash block of the manual runs, and prints the text block right under it."""

import doctest
import importlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE, STDOUT

import pytest

from tests.support import run

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$(?:\n\n```text\n(.*?)^```$)?", re.MULTILINE | re.DOTALL)
PAGES = [page for page in [README, *sorted(ROOT.glob("docs/**/*.md"))] if "```" in page.read_text()]
# Output and data. The install commands (sh) run in CI, outside the checkout.
NOT_RUN = {"text", "json", "toml", "csv", "sh"}
# A command of ours with no pipe, redirection, variable or pattern, which needs no shell.
PLAIN_COMMAND = re.compile(r"riskcert (?P<arguments>[\w ./,=:'\"-]+?)(?P<may_fail> \|\| true)?")


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_code_blocks_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    namespace = {"__name__": "__main__"}
    for language, code, shown in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            if "import torch" in code:
                pytest.importorskip("torch")
            exec(compile(code, page.name, "exec"), namespace)
            printed = capsys.readouterr().out
        elif language == "bash":
            # The README's commands start the installed program, as a new user's do.
            printed = run_in_shell(code) if page == README else run_commands(code)
        else:
            assert language in NOT_RUN
            continue
        assert shows(shown, printed), f"The page shows\n{shown}\nbut the block prints\n{printed}"


def run_commands(code):
    """Return what a Bash block prints. Plain commands run in this process, to save their start."""
    commands = [PLAIN_COMMAND.fullmatch(line) for line in code.replace("\\\n", "").splitlines()]
    if not all(commands):
        return run_in_shell(code)
    printed = ""
    for command in commands:
        done = run(*shlex.split(command["arguments"]))
        assert done.exit_code == 0 or command["may_fail"], f"{command[0]}\n{done.output}"
        printed += done.output
    return printed


def run_in_shell(code):
    done = subprocess.run(["bash", "-ec", code], stdout=PIPE, stderr=STDOUT, text=True)
    assert done.returncode == 0, f"{code}\n{done.stdout}"
    return done.stdout


def shows(shown, printed):
    """Whether the text is a stretch of the output. In it, "..." stands for anything."""
    options = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(f"...{shown.strip()}...", printed, options)


@pytest.mark.parametrize(
    "stub", sorted(ROOT.glob("src/riskcert/*/**/__init__.pyi")), ids=lambda stub: stub.parent.name
)
def test_the_python_reference_lists_the_names_that_load_on_first_use(stub):
    package = ".".join(stub.parent.relative_to(ROOT / "src").parts)
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    listed = re.search(rf"::: {package}\s+options:\s+members: \[(.*?)\]", reference, re.DOTALL)
    assert set(importlib.import_module(package).__all__) <= set(re.findall(r"\w+", listed[1]))


def test_a_stale_figure_would_be_caught():
    assert shows("at most 1.8%.\n...\nk 4", "Read it.\nat most 1.8%.\n n 9\n k  4\n")
    assert not shows("at most 1.8%.", "at most 1.9%.")


@pytest.mark.parametrize("code", ["riskcert bound 11 10\nriskcert bound 1 10\n", "false\ntrue\n"])
def test_a_failing_command_would_be_caught(code):
    with pytest.raises(AssertionError):
        run_commands(code)
