"""Rewrite the manual's generated tables, its API reference and its pictures: `make docs`."""

import inspect
import json
import pkgutil
import re
import tempfile
from annotationlib import Format
from collections.abc import Iterator
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import gymnasium
from PIL import Image

from beam_align.experiments import make_agent
from beam_align.experiments.replication.findings import Findings
from beam_align.experiments.replication.paper_plots import draw_all
from beam_align.experiments.replication.reproduce import write_tables
from beam_align.experiments.replication.studies import obtain
from beam_align.experiments.report.plots import save
from beam_align.experiments.report.tables import markdown_table
from beam_env import ALIGN, ALIGN_3GPP, Settings
from beam_env.fields import options_of

DOCS = Path(__file__).parent
GENERATED = re.compile(r"(<!-- generated: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
API = {
    "beam_env": "dataset Dataset Recording make_settings Settings InputError",
    "beam_align.experiments": "evaluate train leaderboard make_agent agent_names load_result Result Board",
    "beam_align.agents": "Agent measure",
    "beam_align.agents.learner": "Training",
    "beam_env.observation": (
        "read_align AlignObservation read_access AccessObservation align_action read_design design_action nearest"
    ),
    "beam_env.codebook": "weights user_weights patterns first_probes book Codebook",
    "beam_env.matched_filter": "MatchedFilter",
    "beam_env.encoding": "BeamEncoding",
    "beam_env.wrappers": "Encoded EncodedVector",
    "beam_align.agents.vec_env": "BeamVecEnv",
}
BRIEF = ("Codebook", "MatchedFilter", "BeamEncoding")  # only their first line is shown
INTERNAL = ("is_changed", "sheet", "first", "with_split", "announce")


def _signature(name: str, function: Any) -> str:
    declared = inspect.signature(function, annotation_format=Format.STRING).parameters.values()
    parameters = [p.replace(annotation=p.empty) for p in declared if p.name != "self"]
    return f"{name}{inspect.Signature(parameters)}"


def _prose(docstring: str) -> str:
    """A docstring as Markdown: the entries under Args or Attributes become a list."""
    text = re.sub(r"\n {8}", " ", re.sub(r"^(Args|Attributes):\n", "", docstring, flags=re.MULTILINE))
    return re.sub(r"^ {4}(\w+): ", r"- `\1`: ", text, flags=re.MULTILINE)


def _members(cls: type) -> Iterator[str]:
    """An item of a Markdown list for each documented method and property of a class."""
    for name, member in vars(cls).items():
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        is_public = name == "__call__" or not (name.startswith("_") or name in INTERNAL)
        if is_public and inspect.isfunction(function) and function.__doc__:
            title = _signature(name, function) if function is member else name
            text = _prose(inspect.getdoc(function) or "").replace("\n\n", "\n").replace("\n", "\n  ")
            yield f"- `.{title}`: {text}"


def api_reference() -> str:
    """Every public name with its docstring, and each class's methods."""
    parts = []
    for module, names in API.items():
        parts.append(f"## {module}")
        for name in names.split():
            found = pkgutil.resolve_name(f"{module}:{name}")
            parts.append(f"### {name}")
            built_by_users = "__init__" in vars(found) and not is_dataclass(found) and name != "Agent"
            if built_by_users or not inspect.isclass(found):
                parts.append(f"`{_signature(name, found)}`")
            text = inspect.getdoc(found) or ""
            parts.append(text.partition("\n")[0] if name in BRIEF else _prose(text))
            if inspect.isclass(found) and name not in BRIEF and (members := "\n".join(_members(found))):
                parts.append(members)
    return "\n\n".join(parts) + "\n"


def refreshed_pages(findings: Findings, folder: Path) -> dict[Path, str]:
    """Each page as it should be. `folder` is for temporary files."""
    write_tables(findings, folder)
    lines = [["setting", "default", "meaning", "range"]]
    for name, spec in options_of(Settings).items():
        text, low, high, _ = spec.metadata.values()
        lines.append([name, str(spec.default), text, f"{low:,} to {high:,}" if high < float("inf") else ""])
    for name, table in (json.loads((DOCS / "measured.json").read_bytes()) | {"settings": lines}).items():
        (folder / f"{name}.md").write_text(markdown_table(table) + "\n")
    (folder / "api.md").write_text(api_reference())

    def fill(match: re.Match[str]) -> str:
        return match[1] + (folder / f"{match[2]}.md").read_text() + match[3]

    return {page: GENERATED.sub(fill, page.read_text()) for page in (DOCS.parent / "README.md", *DOCS.glob("*.md"))}


def frames(agent_name: str, env_id: str, slots: int, seed: int) -> list[Image.Image]:
    """An agent following one user."""
    agent = make_agent(agent_name, env_id=env_id, slots=slots)
    env = gymnasium.make(env_id, slots=slots, render_mode="rgb_array", **agent.probing)
    obs, _ = env.reset(seed=seed)
    state, drawn, over = agent.initial_state(1), [], False
    while not over:
        action, state = agent.act(obs[None], state)
        obs, _, over, _, _ = env.step(action[0])
        drawn.append(Image.fromarray(env.render()))
    return drawn


if __name__ == "__main__":
    recorded = Findings(obtain(False, {}))
    with tempfile.TemporaryDirectory() as scratch:
        for page, text in refreshed_pages(recorded, Path(scratch)).items():
            page.write_text(text)
    for plot, axes in draw_all(recorded, {}):
        save(axes, DOCS / "figures" / f"{plot}.png")
    frames("rsrp-tracker", ALIGN_3GPP, 20, 1)[-1].save(DOCS / "figures" / "3gpp.png")
    film = frames("neural-tracker", ALIGN, 45, 2)
    palette = film[1].quantize(96, Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in film)
    first.save(DOCS / "figures" / "tracking.gif", save_all=True, append_images=rest, duration=180, loop=0)
