"""The docs' examples run, their commands parse, their links lead somewhere, and their tables are current."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from beam_align.experiments.arguments import parse
from beam_env import make_settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_commands_and_links(page):
    text, names = page.read_text(), {}
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, names)
    for line in re.findall(r"^beam-align .*", text, re.MULTILINE):
        args = parse(shlex.split(line, comments=True)[1:])
        make_settings(**{name: value for name, value in args.env.items() if not name.startswith("trace")})
    for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / target).exists(), target


def test_the_example_agent_plays(cli):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/agents.md").read_text(), re.DOTALL)[1]
    Path("from_the_docs.py").write_text(code)
    result = cli("evaluate", "--agent", "from_the_docs:MyAgent", "--episodes=256", "--budget=5")
    assert (result["probes_converged"], result["gain"] > 0.15) == (5, True)


def test_generated_tables_equal_the_recorded_results(tmp_path):
    for page, text in runpy.run_path(ROOT / "docs/refresh.py")["refreshed_pages"](tmp_path).items():
        assert page.read_text() == text, f"{page.name} is stale: run make docs"
    assert len(list(tmp_path.glob("*.png"))) == 11
