"""Checksums of a user's class and of an instance of it. Runs count as the same method only if these agree."""

import ast
import dis
import inspect
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from beam_align.experiments.records import checksum
from beam_env import Settings
from beam_env.user_arrays import to_numpy

OWN_PREFIX = "_beam_align"  # of the attributes that this package keeps on a user's agent
_DEEPEST = 12
_CONSTANTS = (type(None), bool, int, float, complex, str, bytes, np.generic, range, slice)


def class_checksum(cls: type) -> str | None:
    """A checksum of a user's class: of the source files that it uses, and of its code and constants as they run now.

    Comments and layout do not count. It is None for the built-in agents.
    """
    if cls.__module__.startswith("beam_align."):
        return None
    describer = _Describer(cls)
    description = describer.describe(cls)
    sources = []
    for file in describer.files:
        with suppress(OSError, SyntaxError, ValueError):
            sources.append(ast.dump(ast.parse(Path(file).read_bytes())).encode())
    return checksum(description.encode(), *sorted(sources))


def attribute_checksums(agent: Any) -> dict[str, str]:
    """A checksum of each attribute of an instance. Of its weights, which start at random, only the shapes count."""
    weights = set()
    with suppress(Exception):  # an untrained agent may have no weights yet
        weights = {checksum(np.asarray(array).tobytes()) for array in agent.weights().values()}
    return {
        name: checksum(_Describer(type(agent), weights, agent).describe(value).encode())
        for name, value in _attributes(agent).items()
    }


def _attributes(value: Any) -> dict[str, Any]:
    state = object.__getstate__(value)  # a pair of dictionaries for a class with slots
    parts = state if isinstance(state, tuple) else (state,)
    return {name: item for part in parts for name, item in dict(part or {}).items() if not name.startswith(OWN_PREFIX)}


class _Describer:
    """Turns values into text that is the same in every process.

    Attributes:
        files: the source files of the user's functions and modules that it has met.
    """

    def __init__(self, cls: type, weights: set[str] | None = None, *known: Any) -> None:
        self.files: set[str] = set()
        self._package = cls.__module__.partition(".")[0]
        self._weights = weights or set()
        self._met = {id(value): value for value in known}

    def describe(self, value: Any, depth: int = 0) -> str:
        if isinstance(value, _CONSTANTS):
            return repr(value)
        if isinstance(value, Path):
            return value.name
        if isinstance(value, Settings | logging.Logger) or depth > _DEEPEST:
            return type(value).__name__
        if isinstance(value, np.ndarray) or hasattr(type(value), "requires_grad"):
            return self._array(value)
        if isinstance(value, tuple | list | set | frozenset | dict):
            return self._collection(value, depth + 1)
        if id(value) in self._met:
            return "again"
        self._met[id(value)] = value
        if isinstance(value, CodeType):
            return value.co_code.hex() + self.describe((value.co_consts, value.co_names), depth)
        if isinstance(value, type | FunctionType | ModuleType):
            return self._definition(value, depth)
        for wrapped in ("__func__", "fget", "func"):  # methods, properties and partial functions
            if inspect.getattr_static(value, wrapped, None) is not None:
                return self.describe([getattr(value, name, None) for name in (wrapped, "args", "keywords")], depth)
        attributes: dict[str, Any] = {}
        with suppress(TypeError):  # an object of a compiled class shows none
            attributes = _attributes(value)
        if not attributes:  # such as torch.relu or torch.float16
            return self.describe(type(value), depth) + re.sub(r" at 0x\w+", "", repr(value))
        return self.describe(type(value), depth) + self._collection(attributes, depth + 1)

    def _array(self, value: Any) -> str:
        array = to_numpy("an attribute", value)
        content = "objects" if array.dtype.hasobject else checksum(array.tobytes())
        is_weight = array.ndim > 0 and (content in self._weights or getattr(value, "requires_grad", False))
        return f"{array.shape} {'weights' if is_weight else content}"

    def _collection(self, value: Any, depth: int) -> str:
        items = [self.describe(item, depth) for item in (value.items() if isinstance(value, dict) else value)]
        return f"[{','.join(sorted(items) if isinstance(value, set | frozenset) else items)}]"

    def _definition(self, value: Any, depth: int) -> str:
        """A class, a function or a module. One of a library stands as its name."""
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
        is_own_package = module.partition(".")[0] == self._package != "beam_align"
        if _is_library(module) and not is_own_package:
            return f"{module}:{value.__name__}"
        if isinstance(value, FunctionType):
            return self._function(value, depth)
        if isinstance(value, ModuleType):
            self.files.add(getattr(value, "__file__", None) or "")
            return module
        members = {
            name: member
            for name, member in vars(value).items()
            if not name.startswith("__") or (isinstance(member, FunctionType) and "annotate" not in name)
        }
        return value.__name__ + self.describe((value.__bases__, members), depth)

    def _function(self, function: FunctionType, depth: int) -> str:
        self.files.add(function.__code__.co_filename)
        used = dict(_globals_used(function.__code__, function.__globals__))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # a cell may be empty
                used[name] = cell.cell_contents
        parts = function.__code__, function.__defaults__, function.__kwdefaults__, used
        return "".join(self.describe(part, min(depth, _DEEPEST // 2)) for part in parts)


def _globals_used(code: CodeType, namespace: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The global values that a function reads. Of `args.hidden` it is only that attribute, and not `args.seed`."""
    steps = (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for step, following in pairwise(steps):
        if step.opname not in ("LOAD_GLOBAL", "LOAD_NAME") or step.argval not in namespace:
            continue
        name, value = step.argval, namespace[step.argval]
        attribute = following.argval if following.opname == "LOAD_ATTR" else None
        attributes = getattr(value, "__dict__", {})
        if isinstance(value, ModuleType):
            yield name, value
            if isinstance(attributes.get(attribute), (*_CONSTANTS, dict, list, tuple)) and not _is_library(
                value.__name__
            ):
                yield f"{name}.{attribute}", attributes.get(attribute)
        elif attribute in attributes and not isinstance(value, type):
            yield f"{name}.{attribute}", attributes[attribute]
        elif attribute not in ("append", "extend"):  # a list that only keeps a log
            yield name, value
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_used(constant, namespace)


def _is_library(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module.partition(".")[0] in (*sys.stdlib_module_names, "beam_env", "beam_align") or "-packages" in file
