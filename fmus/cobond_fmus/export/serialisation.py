"""A class from a script, a notebook or a function, serialised into a model file of its own.

A recipe names a file, which the processes of a sweep run too. Running the user's script would start
its simulation again, and a notebook has no file at all. A cluster gets every class in this form,
since its machines lack whatever the class's own file reads.

The file's name is a hash of its text. cloudpickle would not do: its bytes for one class differ from
process to process, and an FMU made from them would need cobond and the same version of Python.
"""

from __future__ import annotations

import ast
import dis
import inspect
import io
import linecache
import pickle
import sys
import textwrap
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import cobond_fmus
from cobond_fmus.errors import ModelError
from cobond_fmus.export.model_files import is_own
from cobond_fmus.export.store import cached
from cobond_fmus.language.component import SECTIONS, Component
from cobond_fmus.language.declarations import Declaration
from cobond_fmus.language.parts import parts_in
from cobond_fmus.language.stepper import Stepper

_FILE = "serialised.py"
_REMEDY = "Move the class to the top level of a file of its own, and import it."


def serialise(component: type[Component]) -> Path:
    """A file in the cache that defines this class as it is now."""
    text = _step_code(component) if issubclass(component, Stepper) else _equations(component)
    entry = cached("classes", _FILE + text, lambda to: (to / _FILE).write_bytes(text.encode()))
    return entry / _FILE


def _equations(component: type[Component]) -> str:
    """Declarations and equations are plain data, which refer to no variable of the script."""
    name, data = component.__name__, _pickled(component)
    return f"from {__name__} import deserialise\n\n{name} = deserialise({name!r}, {data!r})\n"


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """The class of a part travels whole too, unless it is the library's."""
        is_component = isinstance(value, type) and issubclass(value, Component)
        if is_component and not value.__module__.startswith("cobond_fmus."):
            return deserialise, (value.__name__, _pickled(value))
        is_declaration = isinstance(value, type) and issubclass(value, Declaration)
        if is_declaration and not value.__module__.startswith("cobond_fmus."):
            data = {k: v for k, v in vars(value).items() if k[:2] != "__" and _is_data(v)}
            return type, (value.__name__, value.__bases__, data)
        return NotImplemented


def _pickled(component: type[Component]) -> bytes:
    attributes = {
        name: value
        for base in reversed(component.__mro__)
        for name, value in vars(base).items()
        if name in (*SECTIONS, "connections", "fixed_ports")
        or isinstance(value, Declaration)
        or parts_in(value, name)
    }
    _Pickler(data := io.BytesIO()).dump({**attributes, "__doc__": component.__doc__})
    return data.getvalue()


def deserialise(name: str, data: bytes) -> type:
    component = type(name, (Component,), {})
    # Set afterwards, as they were checked where their bases were known.
    for key, value in pickle.loads(data).items():
        setattr(component, key, value)
    return component


def _step_code(stepper: type[Stepper]) -> str:
    if stepper.files:
        raise ModelError(f"{stepper.__name__} has data files, but no file of its own. {_REMEDY}")
    return "\n".join(_definition(stepper, stepper.__name__, {stepper.__name__})) + "\n"


def _source(thing: Any) -> tuple[str, Mapping[str, Any]]:
    """The text of a function or of step code, and the names that it sees."""
    if isinstance(thing, types.FunctionType):
        file, line = thing.__code__.co_filename, thing.__code__.co_firstlineno
        scope = {**thing.__globals__, **inspect.getclosurevars(thing).nonlocals}
    else:
        file, line, scope = thing._origin
    lines = linecache.getlines(file)
    try:
        nodes = list(ast.walk(ast.parse("".join(lines))))
    except SyntaxError:
        nodes = []
    for node in nodes:
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == thing.__name__:
            first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            if first <= line <= (node.end_lineno or first):
                return textwrap.dedent("".join(lines[first - 1 : node.end_lineno])), scope
    raise ModelError(f"Python has not kept the source of {thing.__name__}. {_REMEDY}")


def _globals_in(code: types.CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _globals_in(inner)


def _definition(thing: Any, user: str, done: set[str]) -> Iterator[str]:
    """Its source, after lines that give each outer name that it uses."""
    text, scope = _source(thing)
    for name in _globals_in(compile(text, user, "exec")):
        if name in scope and name not in done and not name.startswith("__"):
            done.add(name)
            yield from _binding(name, scope[name], user, done)
    yield text


def _binding(name: str, value: Any, user: str, done: set[str]) -> Iterator[str]:
    own_name, home = getattr(value, "__name__", ""), getattr(value, "__module__", "__main__")
    module = sys.modules.get(home) if home != "__main__" else None
    if isinstance(value, types.ModuleType) and not is_own(value):
        yield f"import {own_name} as {name}"
    elif own_name in cobond_fmus.__all__ and getattr(cobond_fmus, own_name) is value:
        yield f"from cobond_fmus import {own_name} as {name}"
    elif module and not is_own(module) and getattr(module, own_name, None) is value:
        yield f"from {home} import {own_name} as {name}"
    elif isinstance(value, types.FunctionType) or hasattr(value, "_origin"):
        yield from _definition(value, user, done)
        yield f"{name} = {own_name}"
    elif _is_data(value):
        yield f"{name} = __import__('pickle').loads({pickle.dumps(value)!r})"
    else:
        raise ModelError(f"{user} uses {name}, which cannot be copied into its FMU. {_REMEDY}")


def _is_data(value: Any) -> bool:
    if type(value) is dict:
        return _is_data(list(value.items()))
    if type(value) in (list, tuple, set):
        return all(map(_is_data, value))
    is_numpy = type(value).__module__.partition(".")[0] == "numpy"
    return is_numpy or value is None or type(value) in (bool, int, float, complex, str, bytes)
