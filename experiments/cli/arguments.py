"""The command line's arguments. Nothing heavy is imported here, so that --help is quick."""

import argparse
from typing import NoReturn

from beam_align.experiments.cli.flags import describe, describe_defaults, read_flags, read_over, value_of
from beam_align.experiments.registry import agent_names, spec_of
from beam_env import ACCESS, ALIGN, TASKS, InputError, Settings

_TAKE_AGENT = ("train", "evaluate")
_TAKE_SETTINGS = ("leaderboard", "train", "evaluate", "inspect")
_SWITCHES = ("--json", "--overwrite", "--validate")
_NULLABLE = ("agent", "batch_size", "budget", "checkpoint", "device", "env_id", "episodes", "init_from", "seed")
_AGENT_OPTIONS = """\
options of the agent:
  Add --agent NAME to --help for that agent's own. The common ones are --top_k=K and, for train,
  --steps=N, --batch_size=N, --lr=RATE and --recipe=paper.
"""


class HelpRequest(Exception):
    """The user asked for help. The message is the text to print."""


class _Parser(argparse.ArgumentParser):
    def print_help(self, file: object = None) -> NoReturn:
        raise HelpRequest(self.format_help().rstrip())

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def _parser() -> _Parser:
    parser = _Parser(prog="beam-align", description="A benchmark for mmWave beam alignment.", allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, text: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name, help=text, description=text, allow_abbrev=False, add_help=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )  # fmt: skip
        # The help depends on the other arguments, so it is printed only after all of them are read.
        sub.add_argument("-h", "--help", action="store_const", const=sub, help="show this help")
        sub.add_argument("--json", action="store_true", help="print one JSON object, and all else to standard error")
        return sub

    leaderboard = command("leaderboard", "evaluate the baselines and the shipped agents, and print the ranking")
    train = command("train", "train an agent, evaluate it, and write a run folder")
    evaluate = command("evaluate", "score one agent")
    inspect = command("inspect", "show how a recording is read")
    sweep = command("sweep", "run a wandb sweep file, with no server")
    reproduce = command("reproduce", "draw the papers' plots, and compare ours with the published ones")
    bench = command("bench", "time the simulator, the agents and the interfaces")

    agents = f"{', '.join(agent_names())}, or your own class as my_module:MyAgent"
    episodes = f"episodes to score (4,096; 512 in {ACCESS}; all held-out traces)"
    for sub in (train, evaluate):
        sub.add_argument("--agent", metavar="NAME", help=agents)
        sub.add_argument("--episodes", type=int, metavar="N", help=episodes)
        sub.add_argument("--overwrite", action="store_true", help="replace the run that --out holds")
    for sub in (leaderboard, train, evaluate, inspect):
        sub.add_argument("--env_id", "--env-id", metavar="ID", help=f"{', '.join(TASKS)}; the first by default")
    for sub in (leaderboard, train, evaluate):
        sub.add_argument("--budget", type=int, metavar="K", help="hard cap on the probes of each slot after the first")
    for sub in (leaderboard, train, evaluate, sweep):
        sub.add_argument("--wandb", choices=("auto", "offline", "off"), default="auto",
                         help="auto (default) is online if you are logged in, and otherwise offline")  # fmt: skip
    for sub in (leaderboard, evaluate):
        sub.add_argument("--seed", type=int, default=0, metavar="S", help="chooses the episodes (0)")

    leaderboard.add_argument("--episodes", type=int, metavar="N", help="512 by default; published tables use 4,096")
    add_agent = "add a row, or a checkpoint's class, as module:Class"
    leaderboard.add_argument("--agent", action="append", default=[], metavar="NAME", help=add_agent)
    for sub, flag, name, text in (
        (leaderboard, "--checkpoint", "DIR", "add a row that plays these weights now, on the board's settings"),
        (leaderboard, "--runs", "DIR", "add the stored results of run folders"),
        (leaderboard, "--export", "FILE", "also write a table (.md, .csv, .tex, .html) or a plot (.pdf, .svg, .png)"),
        (leaderboard, "--name", "OLD=NEW", "show a row under another name"),
        (inspect, "--export", "FILE", "draw the powers over time (.pdf, .svg, .png)"),
    ):
        sub.add_argument(flag, nargs="+", action="extend", default=[], metavar=name, help=text)
    leaderboard.add_argument("--only", nargs="*", metavar="NAME", help="of the built-in agents, show only these")
    leaderboard.add_argument("--over", action="append", metavar="NAME=A,B,C",
                             help="a board for each value, as in env.tx_power_dbm=5,15 or top_k=1,2")  # fmt: skip
    leaderboard.add_argument("--metric", default="reward", metavar="KEY", help="the metric that curves and plots show")
    leaderboard.add_argument("--plot", metavar="KIND", help="what --export draws: curve (default), slots, cdf or topk")
    leaderboard.add_argument("--columns", nargs="+", metavar="KEY", help="the metrics that the tables show")
    inspect.add_argument("path", nargs="?", metavar="PATH", help="a file or folder of recorded data")

    train.add_argument("--out", metavar="DIR", help="the run folder (a new one in runs/); an unfinished run resumes")
    train.add_argument("--seed", type=int, default=0, metavar="S", help="the training seed (0)")
    train.add_argument("--init_from", "--init-from", metavar="DIR", help="fine-tune this checkpoint, or `shipped`")
    train.add_argument("--device", help="a torch device (a GPU if there is one)")

    evaluate.add_argument(
        "--checkpoint", metavar="DIR", help="a run folder; its settings apply unless others are given"
    )
    evaluate.add_argument("--out", metavar="DIR", help="store the result in this folder, for `leaderboard --runs`")
    evaluate.add_argument("--validate", action="store_true", help="also score the validation episodes, for tuning")
    evaluate.add_argument("--batch_size", "--batch-size", type=int, metavar="N", help="episodes played at once")

    sweep.add_argument("file", nargs="?", metavar="FILE.yaml", help="a grid or random sweep in wandb's format")
    sweep.add_argument("--out", metavar="DIR", help="the sweep's folder (runs/FILE); a stopped sweep resumes")
    sweep.add_argument("--jobs", type=int, metavar="N", help="trials at a time (one for each core)")
    sweep.add_argument("--count", type=int, metavar="N", help="run at most this many trials (the file's run_cap)")
    sweep.add_argument("--seed", type=int, default=0, metavar="S", help="chooses the trials of a random sweep (0)")
    sweep.add_argument("--slurm", nargs="?", const="", metavar="PARTITION", help="send the trials to Slurm")
    sweep.add_argument("--minutes", type=int, default=120, metavar="N", help="time limit of a Slurm trial (120)")

    reproduce.add_argument("--out", default="figures", metavar="DIR", help="where plots and tables go (figures)")
    mode = reproduce.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="draw from the recorded results, and run no agent")
    mode.add_argument("--retrain", action="store_true", help="also train every agent again, into DIR/runs (hours)")

    bench.add_argument("--full", action="store_true", help="every interface, size, source and agent (minutes)")
    bench.add_argument("--seconds", type=float, default=1.0, metavar="S", help="time for each case (1)")
    return parser


def _from_wandb(word: str) -> list[str]:
    """Rewrite an argument for argparse. wandb writes null as --flag=None, and a switch as --flag=True or False."""
    flag, _, text = word.partition("=")
    if flag in _SWITCHES and isinstance(value_of(text), bool):
        return [flag] if value_of(text) else []
    if text == "None" and flag.startswith("--") and flag[2:] in _NULLABLE:
        return []
    return [word]


def parse(words: list[str]) -> argparse.Namespace:
    """The arguments, with the environment's settings in `env` and the agent's options in `options`."""
    args, rest = _parser().parse_known_args([plain for word in words for plain in _from_wandb(word)])
    if args.help:
        raise HelpRequest(f"{args.help.format_help()}\n{_help_on_flags(args)}".rstrip())
    args.env, args.options = read_flags(rest)
    if args.options and args.command not in _TAKE_AGENT:
        raise InputError(f"--{next(iter(args.options))} does not apply to {args.command}")
    if args.env and args.command not in _TAKE_SETTINGS:
        raise InputError(f"--env.{next(iter(args.env))} does not apply to {args.command}")
    if args.command == "train" and not args.agent:
        raise InputError("train needs --agent NAME")
    if args.command == "evaluate" and not (args.agent or args.checkpoint):
        raise InputError("evaluate needs --agent NAME, or --checkpoint DIR")
    if (args.command == "sweep" and not args.file) or (args.command == "inspect" and not args.path):
        raise InputError(f"{args.command} needs a file")
    if args.command == "leaderboard":
        if len(args.over or ()) > 1 or not all("=" in pair for pair in args.name):
            raise InputError("give --over once, and each --name as OLD=NEW")
        if args.plot and not any(path.lower().endswith((".pdf", ".svg", ".png", ".html")) for path in args.export):
            raise InputError("--plot needs a file to draw in, as in --export plot.pdf")
        args.plot = args.plot or "curve"
        args.over = args.over and read_over(args.over[0])
        args.name = dict(pair.split("=", 1) for pair in args.name)
        args.columns = args.columns and ",".join(args.columns).split(",")
    for name in ("episodes", "budget", "batch_size", "jobs", "count", "minutes", "seconds"):
        value = getattr(args, name, None)
        if value is not None and not 0 < value < float("inf"):
            raise InputError(f"--{name} must be above 0, not {value}")
    if getattr(args, "budget", None):
        args.options["budget"] = args.budget
    return args


def _help_on_flags(args: argparse.Namespace) -> str:
    if args.command not in _TAKE_SETTINGS:
        return ""
    sections = [_AGENT_OPTIONS] if args.command in _TAKE_AGENT else []
    if sections and args.agent:
        spec, title = spec_of(args.agent, args.env_id or ALIGN), f"options of {args.agent}"
        sections = [describe(title, spec.declared) if spec.built_in else describe_defaults(title, spec.defaults)]
        if args.command == "train":
            sections.append(describe(f"recipe of {args.agent}", spec.recipe))
    return "\n".join([*filter(None, sections), describe("settings of the environment", Settings, "env.")])
