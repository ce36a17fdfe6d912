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
from beam_env import ALIGN, make_settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_commands_and_links(page):
    text, names = page.read_text(), {"__name__": "__main__"}
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, names)
    for line in re.findall(r"^beam-align .*", text.replace("\\\n", ""), re.MULTILINE):
        args = parse(shlex.split(line, comments=True)[1:])
        if not any(name == "traces" or "." in str(value)[-4:-3] for name, value in args.env.items()):
            make_settings(getattr(args, "env_id", None) or ALIGN, **args.env)
    for target, heading in re.findall(r"\]\(([^)#:]+)#?([^)]*)\)", text):
        assert (page.parent / target).exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
    if page.name == "tutorial.md":
        assert names["result"].metrics["gain"] > 0.6
        assert Path("efficiency.pdf").exists()


def test_the_example_agent_plays(cli):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/agents.md").read_text(), re.DOTALL)[1]
    Path("from_the_docs.py").write_text(code)
    result = cli("evaluate", "--agent", "from_the_docs:MyAgent", "--episodes=256", "--budget=5")
    assert (result["probes_converged"], result["gain"] > 0.15) == (5, True)


def test_a_log_goes_from_the_file_to_a_leaderboard(cli):
    rows = [
        f"{user},{slot / 10},{beam},{-60 - 3 * abs(beam - 2 - user / 3 - slot / 2):.1f}"
        for user in range(12)
        for slot in range(10)
        for beam in range(16)
    ]
    Path("drive.csv").write_text("\n".join(["ue_id,time_s,ssb_index,rsrp_dbm", *rows]))
    inspect, train, rank = re.findall(r"^beam-align (.*)", (ROOT / "docs/data.md").read_text(), re.MULTILINE)[:3]
    assert cli(*inspect.split())["pass_count"] == 12
    trained = cli(*train.split(), "--steps=20", "--batch_size=4")
    assert trained["reward"] in [row["reward"] for row in cli(*rank.split())["rows"]]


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
