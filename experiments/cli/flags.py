"""The flags that depend on the agent or the environment: reading them, and listing them in the help."""

import ast
import textwrap
from inspect import Parameter
from typing import Any, Literal, get_args, get_origin

from beam_env import InputError, Settings
from beam_env.fields import options_of, required_type

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def value_of(text: str) -> Any:
    """The value of a Python literal, which is how wandb writes values. Any other text is returned as it is."""
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    except ValueError, SyntaxError:
        return text


def read_flags(words: list[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The environment's settings (`--env.NAME=VALUE`) and the agent's options (`--NAME=VALUE`) in the arguments."""
    flags: dict[str, list[str]] = {}
    for word in words:
        if word.startswith("--"):
            name, equals, text = word[2:].partition("=")
            values = flags[name.replace("-", "_")] = [text] if equals else []
        elif flags:
            values.append(word)
        else:
            raise InputError(f"unexpected argument {word!r}")
    parsed: dict[str, Any] = {}
    for name, texts in flags.items():
        if not texts:
            parsed[name] = True
        elif name == "env" and isinstance(nested := value_of(" ".join(texts)), dict):  # wandb's nested parameters
            parsed |= {f"env.{key}": value for key, value in nested.items()}
        elif name == "env.traces" and texts != ["None"]:
            parsed[name] = " ".join(texts)
        else:
            parsed[name] = value_of(texts[0]) if len(texts) == 1 else tuple(map(value_of, texts))
    env = {name.removeprefix("env."): value for name, value in parsed.items() if name.startswith("env.")}
    options = {name: value for name, value in parsed.items() if not name.startswith("env.")}
    if misplaced := options.keys() & options_of(Settings).keys():
        raise InputError(f"--{min(misplaced)} is a setting of the environment: write --env.{min(misplaced)}")
    if "agent_seed" in options:
        options["seed"] = options.pop("agent_seed")
    return env, options


def read_over(text: str) -> dict[str, list[Any]]:
    """Read `env.tx_power_dbm=5,15,25` as a setting and its values. A value may be a pair, as in (5,15),(10,50)."""
    name, _, values = text.partition("=")
    if not values:
        raise InputError(
            f"--over takes a setting or an option with values, as in env.tx_power_dbm=5,15,25, not {text!r}"
        )
    parsed = value_of(values)
    if not isinstance(parsed, list | tuple):
        parsed = [value_of(value.strip()) for value in values.split(",")]
    return {name.replace("-", "_"): list(parsed)}


def describe_defaults(title: str, defaults: dict[str, Any]) -> str:
    """A section of the help, on the arguments of a user's class."""
    lines = [_flag(name, "VALUE" if value is Parameter.empty else value) for name, value in defaults.items()]
    return "\n".join([f"{title}:", *lines, ""]) if lines else ""


def _flag(name: str, default: Any) -> str:
    return f"  --{'agent_seed' if name == 'seed' else name}={default}"


def describe(title: str, cls: Any, prefix: str = "") -> str:
    """A section of the help, on the options of a dataclass."""
    lines = []
    for name, spec in options_of(cls).items():
        kind = required_type(spec)
        choices = f" ({', '.join(get_args(kind))})" if get_origin(kind) is Literal else ""
        flag = _flag(prefix + name, spec.default)
        lines.append(textwrap.fill(f"{flag:<38} {spec.metadata['help']}{choices}", 110, subsequent_indent=" " * 39))
    return "\n".join([f"{title}:", *lines, ""]) if lines else ""
