"""Reading a wandb sweep file into the command lines of its trials."""

import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from beam_align.experiments.scoring.metrics import METRICS
from beam_env import InputError
from beam_env.errors import unknown

MOST_TRIALS = 10_000
MOST_BYTES = 2**20
_KEYS = ("program", "command", "method", "metric", "parameters", "run_cap")
_SERVER_KEYS = ("name", "description", "project", "entity", "early_terminate")  # only a wandb server uses these
_NO_BOOLEAN_FLAGS = "${args_no_boolean_flags}"
_MACROS = ("${env}", "${interpreter}", "${program}", "${args}", _NO_BOOLEAN_FLAGS)
_PARAMETER_KEYS = ("value", "values", "probabilities", "distribution", "min", "max", "q", "mu", "sigma")


class Sweep(NamedTuple):
    """What a sweep file asks for."""

    command: list[str]  # the words that all trials share, without the program's name
    trials: list[dict[str, Any]]
    metric: str | None
    maximise: bool
    target: float | None = None  # no further trial starts once one has reached it
    bare_switches: bool = False  # whether True is written as --flag, and False not at all
    ignored: tuple[str, ...] = ()  # keys that only a wandb server can follow


class _Loader(yaml.SafeLoader):
    """Refuses a key that is given twice. YAML would silently keep only one of its values."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise InputError(f"{repeated[0]} is given twice")
        return super().construct_mapping(node, deep)


def read_sweep(path: Path, count: int | None, seed: int) -> Sweep:
    """The trials of a grid or random sweep."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"it is larger than the limit of {MOST_BYTES:,} bytes")
        return _sweep(yaml.load(path.read_bytes(), _Loader), count, np.random.default_rng(abs(seed)))
    except (yaml.YAMLError, InputError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from None


def _mapping(name: str, content: Any, keys: tuple[str, ...] | None = None) -> dict[str, Any]:
    if not isinstance(content, dict) or not content:
        raise InputError(f"{name} must be a mapping with at least one entry")
    if keys and (unknown_keys := content.keys() - set(keys)):
        raise unknown(f"key in {name}:", unknown_keys.pop(), keys)
    return content


def _sweep(content: Any, count: int | None, rng: np.random.Generator) -> Sweep:
    content = _mapping("the sweep", content, _KEYS + _SERVER_KEYS)
    parameters = _flattened(_mapping("parameters", content.get("parameters")))
    cap = content.get("run_cap") if count is None else count
    if cap is not None and not (isinstance(cap, int) and 1 <= cap <= MOST_TRIALS):
        raise InputError(f"run_cap and --count must be whole numbers from 1 to {MOST_TRIALS:,}, not {cap!r}")
    if content.get("method") == "grid":
        choices = [_choices(name, spec) for name, spec in parameters.items()]
        size = math.prod(map(len, choices))
        if cap is None and size > MOST_TRIALS:
            raise InputError(f"the grid has {size:,} trials, past the limit of {MOST_TRIALS:,}")
        grid = itertools.islice(itertools.product(*choices), cap)
        trials = [dict(zip(parameters, values, strict=True)) for values in grid]
    elif content.get("method") == "random":
        if cap is None:
            raise InputError("a random sweep needs run_cap, or --count")
        trials = [{name: _draw(name, spec, rng) for name, spec in parameters.items()} for _ in range(cap)]
    else:
        raise InputError(f"method must be grid or random, not {content.get('method')!r}; bayes needs `wandb agent`")

    words = content.get("command", [])
    if not isinstance(words, list):
        raise InputError("command must be a list")
    bare_switches, ignored = _NO_BOOLEAN_FLAGS in words, tuple(content.keys() & {"early_terminate"})
    words = [str(word) for word in words if word not in _MACROS]
    start = next((index for index, word in enumerate(words) if word in ("train", "evaluate")), None)
    if (words and start is None) or any("${" in word for word in words):
        raise InputError("command must be ${env}, ${interpreter}, ${program}, train or evaluate, flags, and ${args}")
    if "metric" not in content:
        return Sweep(words[start:], trials, None, True, None, bare_switches, ignored)
    metric = _mapping("metric", content["metric"], ("name", "goal", "target"))
    name, goal = str(metric.get("name")).removeprefix("validation/"), metric.get("goal", "minimize")
    if name not in METRICS:
        raise unknown("metric", metric.get("name"), [f"validation/{name}" for name in METRICS])
    if goal not in ("minimize", "maximize"):
        raise unknown("goal", goal, ("minimize", "maximize"))
    if "goal" not in metric and METRICS[name].higher_is_better:
        raise InputError(f"the metric {name} needs `goal: maximize`: with no goal, wandb takes the lowest for the best")
    target = _number("metric", metric, "target") if "target" in metric else None
    return Sweep(words[start:], trials, name, goal == "maximize", target, bare_switches, ignored)


def _flattened(parameters: dict[str, Any], prefix: str = "") -> dict[str, dict[str, Any]]:
    flat: dict[str, dict[str, Any]] = {}
    for name, spec in parameters.items():
        if "parameters" in _mapping(f"parameter {name}", spec):
            flat |= _flattened(_mapping(f"parameters of {name}", spec["parameters"]), f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = _mapping(f"parameter {name}", spec, _PARAMETER_KEYS)
    return flat


def _number(name: str, spec: dict[str, Any], key: str, default: float = math.nan) -> float:
    """One of a distribution's numbers. It is converted because YAML reads 1e-4 as text."""
    try:
        if math.isfinite(value := float(spec.get(key, default))):
            return value
    except TypeError, ValueError:
        pass
    raise InputError(f"parameter {name} needs a number as {key}")


def _choices(name: str, spec: dict[str, Any]) -> Any:
    if "value" in spec:
        return [spec["value"]]
    if _distribution(spec) == "int_uniform":
        values: Any = range(int(_number(name, spec, "min")), int(_number(name, spec, "max")) + 1)
    elif _distribution(spec) == "q_uniform":
        low, high, step = (_number(name, spec, key, 1 if key == "q" else math.nan) for key in ("min", "max", "q"))
        if not (step > 0 and (high - low) / step <= 100 * MOST_TRIALS):
            raise InputError(f"parameter {name} needs a q above 0 that gives at most {100 * MOST_TRIALS:,} values")
        values = [_quantised(low + step * count, spec) for count in range(math.floor((high - low) / step + 1e-9) + 1)]
    elif isinstance(spec.get("values"), list):
        values = spec["values"]
    else:
        raise InputError(f"parameter {name} needs value, a list as values, or whole numbers as min and max")
    if not values:
        raise InputError(f"parameter {name} has no values")
    return values


def _quantised(value: float, spec: dict[str, Any]) -> float:
    """A multiple of `q`: a whole number if `q` is one, as wandb gives it."""
    return int(value) if isinstance(spec.get("q", 1), int) and value == int(value) else float(f"{value:.10g}")


def _distribution(spec: dict[str, Any]) -> str:
    if "value" in spec or "values" in spec:
        return "categorical"
    whole = isinstance(spec.get("min"), int) and isinstance(spec.get("max"), int)
    return str(spec.get("distribution", "int_uniform" if whole else "uniform"))


def _draw(name: str, spec: dict[str, Any], rng: np.random.Generator) -> Any:
    def bounds() -> tuple[float, float]:
        return _number(name, spec, "min"), _number(name, spec, "max")

    def normal() -> float:
        return rng.normal(_number(name, spec, "mu", 0), _number(name, spec, "sigma", 1))

    continuous: dict[str, Callable[[], float]] = {
        "uniform": lambda: rng.uniform(*bounds()),
        "log_uniform": lambda: math.exp(rng.uniform(*bounds())),
        "log_uniform_values": lambda: math.exp(rng.uniform(math.log(bounds()[0]), math.log(bounds()[1]))),
        "inv_log_uniform": lambda: math.exp(-rng.uniform(*bounds())),
        "inv_log_uniform_values": lambda: math.exp(-rng.uniform(-math.log(bounds()[1]), -math.log(bounds()[0]))),
        "normal": normal,
        "log_normal": lambda: math.exp(normal()),
    }
    distribution = _distribution(spec)
    try:
        if distribution in ("categorical", "constant", "int_uniform"):
            choices = _choices(name, spec)
            return choices[rng.choice(len(choices), p=spec.get("probabilities"))]
        if distribution.removeprefix("q_") not in continuous:
            known = ["int_uniform", *continuous, *(f"q_{key}" for key in continuous)]
            raise unknown("distribution", distribution, known)
        value, step = continuous[distribution.removeprefix("q_")](), _number(name, spec, "q", 1)
        return _quantised(round(value / step) * step, spec) if distribution.startswith("q_") else float(f"{value:.10g}")
    except (ValueError, ArithmeticError) as error:
        raise InputError(f"parameter {name} cannot be drawn from {spec}: {error}") from None
