"""Rewrite the docs' generated tables and pictures from the recorded results: `make docs`."""

import re
import shutil
import tempfile
from pathlib import Path

import gymnasium
from PIL import Image

from beam_align.experiments import make_agent
from beam_align.experiments.reproduce import reproduce
from beam_align.experiments.tables import markdown_table
from beam_env import ALIGN, Settings
from beam_env.fields import options_of

DOCS = Path(__file__).parent
GENERATED = re.compile(r"(<!-- generated: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def refreshed_pages(folder: Path) -> dict[Path, str]:
    """Each page as it should be. `folder` is left holding what `reproduce` wrote."""
    reproduce(folder, quick=True)
    lines = [["setting", "default", "meaning", "range"]]
    for name, spec in options_of(Settings).items():
        text, low, high = spec.metadata.values()
        lines.append([name, str(spec.default), text, f"{low:,} to {high:,}" if high < float("inf") else ""])
    (folder / "settings.md").write_text(markdown_table(lines) + "\n")

    def fill(match: re.Match[str]) -> str:
        return match[1] + (folder / f"{match[2]}.md").read_text() + match[3]

    return {page: GENERATED.sub(fill, page.read_text()) for page in DOCS.glob("*.md")}


def write_animation(path: Path) -> None:
    """`neural-tracker` following one user."""
    agent = make_agent("neural-tracker", slots=45)
    env = gymnasium.make(ALIGN, slots=45, render_mode="rgb_array", **agent.probing)
    obs, _ = env.reset(seed=2)
    state, frames, over = agent.initial_state(1), [], False
    while not over:
        action, state = agent.act(obs[None], state)
        obs, _, over, _, _ = env.step(action[0])
        frames.append(Image.fromarray(env.render()))
    palette = frames[0].quantize(96, Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(path, save_all=True, append_images=rest, duration=180, loop=0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for page, text in refreshed_pages(Path(scratch)).items():
            page.write_text(text)
        (DOCS / "figures").mkdir(exist_ok=True)
        for picture in Path(scratch).glob("*.png"):
            shutil.copy(picture, DOCS / "figures")
    write_animation(DOCS / "figures" / "tracking.gif")
