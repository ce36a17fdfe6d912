"""The manual's examples run, its commands work, its links lead somewhere, and its tables are current."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from beam_align.experiments.cli.arguments import parse
from beam_align.experiments.replication import paper_plots
from beam_align.experiments.replication.findings import Findings
from beam_align.experiments.replication.studies import obtain

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
# A later flag replaces an earlier one, so these keep each command short.
BRIEF = {
    "train": ["--steps=2", "--batch_size=2", "--episodes=4"],
    "evaluate": ["--episodes=4"],
    "leaderboard": ["--episodes=4"],
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_programs_commands_and_links(page, cli, capsys):
    text, names = page.read_text(), {"__name__": "__main__"}
    for name, content in re.findall(r"Save this as `(.*?)`:\s+```\w+\n(.*?)```", text, re.DOTALL):
        Path(name).write_text(content)
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, names)
    capsys.readouterr()
    for line in re.findall(r"^beam-align (.*)", text.replace("\\\n", ""), re.MULTILINE):
        words = shlex.split(line, comments=True)
        if words[0] == "reproduce":  # it has tests of its own
            parse(words)
        else:
            assert cli(*words, *BRIEF.get(words[0], ()))
    for target, heading in re.findall(r"\]\(([^)#:]+)#?([^)]*)\)", text):
        assert (page.parent / target).exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
    if page.name == "tutorial.md":
        assert names["result"].metrics["gain"] > 0.6
        assert Path("efficiency.pdf").exists()


def test_the_manual_stays_short():
    assert sum(len(page.read_text().split()) for page in PAGES if page.name != "CHANGELOG.md") <= 22_000


@pytest.mark.parametrize(
    ("name", "mine", "beaten"),
    [
        ("own_network", "my network", "power ratio"),
        ("own_sb3_policy", "my PPO", "matched filter"),
        ("own_codebook", "my beams", "wide beams"),
        ("own_designer", "my vectors", "wide beams"),
        ("own_channel", "CNN-LSTM", "power ratio"),
        ("deepmimo_array", "MLP", "strongest"),
    ],
)
def test_an_example_beats_its_baseline(name, mine, beaten):
    rewards = {row["label"]: row["reward"] for row in runpy.run_path(f"{ROOT}/examples/{name}.py")["board"].rows}
    assert rewards[mine] > rewards[beaten] + 0.03


def test_the_example_rl_loop_learns():
    history = runpy.run_path(ROOT / "examples/own_rl_loop.py")["history"]
    assert history[-1] > history[0] + 0.15


def test_generated_tables_equal_the_recorded_results_and_every_plot_is_there(tmp_path):
    findings = Findings(obtain(False, {}))
    for page, text in runpy.run_path(ROOT / "docs/refresh.py")["refreshed_pages"](findings, tmp_path).items():
        numbers = r"\d+\.\d+"  # the recorded episodes are played again, and another processor may round a last digit up
        assert re.sub(r"[-+]?" + numbers, "", page.read_text()) == re.sub(r"[-+]?" + numbers, "", text), (
            f"{page.name} is stale: run make docs"
        )
        for shown, exact in zip(re.findall(numbers, page.read_text()), re.findall(numbers, text), strict=True):
            assert abs(float(shown) - float(exact)) < 1.5 * 0.1 ** len(exact.split(".")[1]), f"{page.name} is stale"
    assert all((ROOT / f"docs/figures/{name}.png").exists() for name, _ in paper_plots.draw_all(findings, {}))
