"""The command line's arguments. Nothing heavy is imported here, so that --help is quick."""

import argparse
from typing import NoReturn

from beam_align.experiments.cli.flags import describe, describe_defaults, read_flags, read_over, value_of
from beam_align.experiments.registry import agent_names, spec_of
from beam_env import ACCESS, ALIGN, TASKS, InputError, Settings

_TAKE_SETTINGS = ("leaderboard", "train", "evaluate", "inspect")
_SWITCHES = ("--json", "--overwrite", "--validate")
_NULLABLE = (
    "--agent",
    "--batch_size",
    "--budget",
    "--checkpoint",
    "--device",
    "--env_id",
    "--episodes",
    "--init_from",
    "--seed",
)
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


class _Help(argparse.Action):
    """Only notes the wish for help, which depends on the other arguments."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, *_: object) -> None:
        namespace.help = parser


def _parser() -> _Parser:
    parser = _Parser(prog="beam-align", description="A benchmark for mmWave beam alignment.", allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, text: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name, help=text, description=text, allow_abbrev=False, add_help=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )  # fmt: skip
        sub.add_argument("-h", "--help", action=_Help, nargs=0, help="show this help")
        sub.add_argument("--json", action="store_true", help="print one JSON object, and all else to standard error")
        return sub

    leaderboard = command("leaderboard", "evaluate the baselines and the shipped agents, and print the ranking")
    train = command("train", "train an agent, evaluate it, and write a run folder")
    evaluate = command("evaluate", "score one agent")
    inspect = command("inspect", "say how a recording is read")
    sweep = command("sweep", "run a wandb sweep file, with no server")
    reproduce = command("reproduce", "draw the papers' plots, and compare ours with the published ones")
    bench = command("bench", "time the simulator, the agents and the interfaces")

    agents = f"{', '.join(agent_names())}, or your own class as my_module:MyAgent"
    for sub in (train, evaluate):
        sub.add_argument("--agent", metavar="NAME", help=agents)
        sub.add_argument(
            "--episodes", type=int, metavar="N", help=f"episodes to score (4,096; 512 in {ACCESS}; all held-out traces)"
        )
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
    leaderboard.add_argument(
        "--agent",
        action="append",
        default=[],
        metavar="NAME",
        help="add a row, or a checkpoint's class, as module:Class",
    )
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
                             help="a board for each value, as in env.tx_power_dbm=5,15 or budget=4,8")  # fmt: skip
    leaderboard.add_argument("--metric", default="reward", metavar="KEY", help="the one that curves and plots show")
    leaderboard.add_argument("--columns", nargs="+", metavar="KEY", help="the metrics that the tables show")
    inspect.add_argument("path", nargs="?", metavar="PATH", help="a file or folder of recorded data")

    train.add_argument("--out", metavar="DIR", help="the run folder (a new one in runs/); an unfinished run resumes")
    train.add_argument("--seed", type=int, default=0, metavar="S", help="the training seed (0)")
    train.add_argument("--init_from", "--init-from", metavar="DIR", help="fine-tune this checkpoint, or `shipped`")
    train.add_argument("--device", help="a torch device (a GPU if there is one)")

    evaluate.add_argument("--checkpoint", metavar="DIR", help="a run folder; its settings hold unless others are given")
    evaluate.add_argument("--out", metavar="DIR", help="store the result in this folder, for `leaderboard --runs`")
    evaluate.add_argument("--validate", action="store_true", help="also score the validation episodes, for tuning")
    evaluate.add_argument("--batch_size", "--batch-size", type=int, metavar="N", help="episodes played at once")

    sweep.add_argument("file", nargs="?", metavar="FILE.yaml", help="a grid or random sweep in wandb's format")
    sweep.add_argument("--out", metavar="DIR", help="the sweep's folder (runs/FILE); a stopped sweep resumes")
    sweep.add_argument("--jobs", type=int, metavar="N", help="trials at a time (one for each core)")
    sweep.add_argument("--count", type=int, metavar="N", help="most trials (the file's run_cap)")
    sweep.add_argument("--seed", type=int, default=0, metavar="S", help="chooses the trials of a random sweep (0)")
    sweep.add_argument("--slurm", nargs="?", const="", metavar="PARTITION", help="send the trials to Slurm")
    sweep.add_argument("--minutes", type=int, default=120, metavar="N", help="time limit of a Slurm trial (120)")

    reproduce.add_argument("--out", default="figures", metavar="DIR", help="where plots and tables go (figures)")
    mode = reproduce.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="play nothing again: draw from the recorded results")
    mode.add_argument("--retrain", action="store_true", help="also train every agent again, into DIR/runs (hours)")

    bench.add_argument("--full", action="store_true", help="every interface, size, source and agent (minutes)")
    bench.add_argument("--seconds", type=float, default=1.0, metavar="S", help="time for each case (1)")
    return parser


def _as_argparse_takes(word: str) -> list[str]:
    """wandb writes a sweep's null as --flag=None, and a switch as --flag=True or --flag=False."""
    flag, _, text = word.partition("=")
    if flag in _SWITCHES and isinstance(on := value_of(text), bool):
        return [flag] * on
    return [] if flag in _NULLABLE and text == "None" else [word]


def parse(words: list[str]) -> argparse.Namespace:
    """The arguments, with the environment's settings in `env` and the agent's options in `options`."""
    args, rest = _parser().parse_known_args([plain for word in words for plain in _as_argparse_takes(word)])
    if args.help:
        raise HelpRequest(f"{args.help.format_help()}\n{_help_on_flags(args)}".rstrip())
    args.env, args.options = read_flags(rest)
    if args.command not in ("train", "evaluate"):
        for name in [*args.options, *(f"env.{key}" for key in args.env if args.command not in _TAKE_SETTINGS)]:
            raise InputError(f"--{name} does not apply to {args.command}")
    elif not (args.agent or getattr(args, "checkpoint", None)):
        raise InputError(f"{args.command} needs --agent NAME" + ", or --checkpoint DIR" * (args.command == "evaluate"))
    if (args.command == "sweep" and not args.file) or (args.command == "inspect" and not args.path):
        raise InputError(f"{args.command} needs a file")
    if args.command == "leaderboard":
        if len(args.over or ()) > 1 or not all("=" in pair for pair in args.name):
            raise InputError("give --over once, and each --name as OLD=NEW")
        args.over = args.over and read_over(args.over[0])
        args.name = dict(pair.split("=", 1) for pair in args.name)
        args.columns = args.columns and ",".join(args.columns).split(",")
    for name in ("episodes", "budget", "batch_size", "jobs", "count", "minutes", "seconds"):
        if getattr(args, name, None) is not None and not 0 < getattr(args, name) < float("inf"):
            raise InputError(f"--{name} must be above 0, not {getattr(args, name)}")
    if getattr(args, "budget", None):
        args.options["budget"] = args.budget
    return args


def _help_on_flags(args: argparse.Namespace) -> str:
    if args.command not in _TAKE_SETTINGS:
        return ""
    sections = [_AGENT_OPTIONS] if args.command in ("train", "evaluate") else []
    if sections and args.agent:
        spec, title = spec_of(args.agent, args.env_id or ALIGN), f"options of {args.agent}"
        sections = [describe(title, spec.cls.Options) if spec.built_in else describe_defaults(title, spec.defaults)]
        sections += [describe(f"recipe of {args.agent}", spec.recipe)] * (args.command == "train")
    return "\n".join([*filter(None, sections), describe("settings of the environment", Settings, "env.")])
