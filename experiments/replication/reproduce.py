"""`reproduce`: the papers' plots and our tables, in one folder."""

from pathlib import Path
from typing import Any

from beam_align.experiments.boards import recorded
from beam_align.experiments.replication import studies
from beam_align.experiments.replication.findings import Findings
from beam_align.experiments.replication.paper_plots import draw_all
from beam_align.experiments.replication.tables import all_tables, leaderboards
from beam_align.experiments.report.plots import save
from beam_align.experiments.report.tables import markdown_table, text_table
from beam_env.files import write_whole


def write_tables(findings: Findings, out: Path) -> dict[str, list[list[str]]]:
    """Write NAME.md for each table and each leaderboard."""
    tables = all_tables(findings)
    pages = {name: markdown_table(lines) + "\n" for name, lines in tables.items()}
    for name, text in (pages | leaderboards(findings)).items():
        write_whole(out / f"{name}.md", text)
    return tables


def reproduce(out: Path, retrain: bool = False, quick: bool = False) -> tuple[dict[str, Any], str]:
    """Write each plot as NAME.png and NAME.pdf, and each table. Returns what was written, as data and as text."""
    out.mkdir(parents=True, exist_ok=True)
    folders, reused = studies.retrain(out / "runs") if retrain else ({}, [])
    findings = Findings(studies.obtain(not quick, folders))
    if not quick:
        studies.pack(findings.results, out / recorded.FILE.name)
    tables, files = write_tables(findings, out), []
    for name, axes in draw_all(findings, folders):
        save(axes, out / f"{name}.pdf")
        save(axes, out / f"{name}.png")
        files.append(str(out / f"{name}.png"))
    if reused:
        origin = f"All were played now. These runs of the same code were reused: {', '.join(reused)}."
    elif retrain:
        origin = "Every agent was trained and played now."
    elif quick:
        origin = "All results are the recorded ones."
    else:
        origin = "Baselines and shipped agents were played now; the other results are the recorded ones."
    text = [text_table(tables[name]) for name in ("calibration", "replication", "attention", "claims", "access")]
    data = {"origin": origin, "reused": reused, "figures": files, "tables": tables}
    return data, "\n\n".join([*text, f"{origin} All plots and tables are in {out}."])
