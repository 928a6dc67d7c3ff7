"""Every Python and Bash block of the manual runs, and prints the text block right under it."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE, STDOUT

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$(?:\n\n```text\n(.*?)^```$)?", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if "```" in page.read_text()
]
# Output and data. The install commands (sh) run in CI, outside the checkout.
NOT_RUN = {"text", "json", "toml", "csv", "sh"}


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
            done = subprocess.run(["bash", "-ec", code], stdout=PIPE, stderr=STDOUT, text=True)
            assert done.returncode == 0, f"{code}\n{done.stdout}"
            printed = done.stdout
        else:
            assert language in NOT_RUN
            continue
        assert shows(shown, printed), f"The page shows\n{shown}\nbut the block prints\n{printed}"


def shows(shown, printed):
    """Whether the text is a stretch of the output. In it, "..." stands for anything."""
    options = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(f"...{shown.strip()}...", printed, options)


def test_a_stale_figure_would_be_caught():
    assert shows("at most 1.8%.\n...\nk 4", "Read it.\nat most 1.8%.\n n 9\n k  4\n")
    assert not shows("at most 1.8%.", "at most 1.9%.")
