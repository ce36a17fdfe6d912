"""The command line, installed as `beam-align`."""

import json
import os
import sys
from contextlib import redirect_stdout
from typing import TextIO

from beam_align.experiments.cli.arguments import HelpRequest, parse
from beam_env import InputError, recording


def _print(text: str, stdout: TextIO) -> None:
    """Print, and ignore a closed pipe, as after `| head`, so that the exports are still written."""
    try:
        print(text, file=stdout, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stdout.fileno())


def main(words: list[str] | None = None) -> int:
    """Run one command. A user's mistake ends in one line on standard error and the exit status 2."""
    stdout = sys.stdout
    try:
        args = parse(sys.argv[1:] if words is None else words)

        def show(data: object, text: str) -> None:
            _print(json.dumps(data, allow_nan=False) if args.json else text, stdout)

        from beam_align.experiments.cli import commands

        recording.announced.clear()  # each command prints the summary of the recording that it reads
        with redirect_stdout(sys.stderr):
            getattr(commands, args.command)(args, show)
    except HelpRequest as request:
        _print(str(request), stdout)
        raise SystemExit(0) from None
    except (InputError, OSError, FloatingPointError, MemoryError) as error:
        message = f"out of memory: {error}" if isinstance(error, MemoryError) else str(error)
        print("beam-align: error:", " ".join(message.splitlines()), file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("beam-align: interrupted; the same command resumes a run or a sweep", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
