"""The examples in the README, the docs and the docstrings all run."""

import doctest
import importlib
import pkgutil
import re
import shlex
from pathlib import Path

import pytest

import branchwise

pytestmark = pytest.mark.filterwarnings("ignore::branchwise.BranchwiseWarning")

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = [
    m.name for m in pkgutil.walk_packages(branchwise.__path__, "branchwise.") if "__" not in m.name
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_its_links_lead_somewhere(page, cli, capsys):
    """A `text` block straight after a block of code must be part of what the code prints."""
    text, names, printed = page.read_text(encoding="utf-8"), {}, ""
    for block in re.finditer(
        r"^(```\n\n)?(?:```(\w+)\n(.*?)^(?=```$))", text, re.DOTALL | re.MULTILINE
    ):
        follows_code, language, body = block.groups()
        if named := re.match(r"# file: (\S+)\n", body):
            content = body[named.end() :] if language == "csv" else body
            Path(named[1]).write_text(content, encoding="utf-8")
        elif language == "python":
            exec(compile(body, str(page), "exec"), names)
            printed = capsys.readouterr().out
        elif language == "sh":
            commands = re.findall(r"^branchwise (.*)", body.replace("\\\n", ""), re.MULTILINE)
            runs = [cli(*shlex.split(command, comments=True)) for command in commands]
            assert [run.err for run in runs if run.status] == []
            printed = "".join(run.out for run in runs)
        elif language == "text" and follows_code and printed:
            assert [line for line in body.splitlines() if line.strip(" …") not in printed] == []
    for link in re.findall(r"\]\(([^):#]+)[)#]", text):
        assert (page.parent / link).exists()


def test_docstring_examples():
    results = [doctest.testmod(importlib.import_module(name)) for name in MODULES]
    assert sum(result.attempted for result in results) > 20
    assert sum(result.failed for result in results) == 0
