"""`reproduce`: the papers' figures and our tables, in one folder."""

from pathlib import Path
from typing import Any

from beam_align.agents.files import write_whole
from beam_align.experiments.exports import export
from beam_align.experiments.figures import draw_all
from beam_align.experiments.findings import Findings
from beam_align.experiments.plots import save_png
from beam_align.experiments.studies import obtain
from beam_align.experiments.tables import markdown_table, text_table


def reproduce(out: Path, retrain: bool = False, quick: bool = False) -> tuple[dict[str, Any], str]:
    """Write NAME.png for each figure and NAME.md for each table. Returns what was written, as data and as text."""
    out.mkdir(parents=True, exist_ok=True)
    findings = Findings(dict(obtain(out, not quick, retrain)))
    tables, files = findings.tables(), []
    for name, lines in tables.items():
        write_whole(out / f"{name}.md", markdown_table(lines) + "\n")
    export(findings.board, out / "leaderboard.md")
    for name, figure in draw_all(findings, out / "runs" / "brnn-lstm-access" if retrain else None):
        save_png(figure, path := out / f"{name}.png")
        files.append(str(path))
    if retrain:
        origin = "Every agent was trained and played now."
    elif quick:
        origin = "All results are the recorded ones."
    else:
        origin = "Baselines and shipped agents were played now; the other results are the recorded ones."
    text = [text_table(tables[name]) for name in ("calibration", "replication", "claims", "access")]
    return {"origin": origin, "figures": files, "tables": tables}, "\n\n".join(
        [*text, f"{origin} All figures and tables are in {out}."]
    )
