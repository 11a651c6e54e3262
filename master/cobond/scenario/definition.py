"""A scenario as the user gave it: read from a file, or built in code."""

from __future__ import annotations

import copy
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cobond.errors import InputError
from cobond.messages import at, suggest
from cobond.scenario.schema import Document, Input, validate
from cobond.scenario.text import working_folder
from cobond_fmus.errors import BuildError, ModelError

REFERENCE = re.compile(r"\$([^\W\d]\w*)")
_MAX_NESTING = 32
_EXCLUDES = {"tolerance": "step", "step": "tolerance", "model": "fmu", "fmu": "model"}
"""Setting one of these keys removes the other from an extended scenario."""


def _model_name(model: type) -> str:
    if model.__module__.startswith("cobond_fmus.library"):
        return model.__name__
    from cobond_fmus import Component
    from cobond_fmus.export.serialisation import serialise

    if not issubclass(model, Component):
        raise InputError(f"{model.__name__} is no model. Derive it from Component or Stepper.")
    module = sys.modules.get(model.__module__) if model.__module__ != "__main__" else None
    file = getattr(module, "__file__", None)
    if file and getattr(module, model.__name__, None) is model:
        return f"{Path(file).resolve()}:{model.__name__}"
    try:
        return f"{serialise(model)}:{model.__name__}"
    except (ModelError, BuildError) as error:
        raise InputError(str(error)) from None


def plain(value: Any, depth: int = 0) -> Any:
    """A copy in TOML's own types, of what Python code may pass."""
    if depth > _MAX_NESTING:
        raise InputError(f"lists and tables nest more than {_MAX_NESTING} deep.")
    if isinstance(value, Mapping):
        return {key: plain(item, depth + 1) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, type):
        return _model_name(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    # A Pint quantity has `tolist` too, which would not give plain numbers.
    if hasattr(value, "magnitude") and hasattr(value, "units"):
        return f"{value.magnitude} {value.units}"
    return value.tolist() if hasattr(value, "tolist") else value


def _dotted(table: Any, leaves: frozenset[str] = frozenset()) -> Any:
    """TOML reads the unquoted key `a.b` as nested tables; here it is one name."""
    if not isinstance(table, dict):
        return table
    flat = {}
    for name, value in table.items():
        if isinstance(value, dict) and value and "." not in str(name) and leaves.isdisjoint(value):
            flat.update({f"{name}.{key}": item for key, item in _dotted(value, leaves).items()})
        else:
            flat[name] = value
    return flat


def tables_in(data: Mapping[str, Any], section: str) -> list[dict[str, Any]]:
    """A section's entries, leaving what is malformed for the schema to refuse."""
    entries = data.get(section)
    return [e for e in entries.values() if isinstance(e, dict)] if isinstance(entries, dict) else []


def normalised(data: Mapping[str, Any]) -> dict[str, Any]:
    result: dict[str, Any] = plain(data)
    if "inputs" in result:
        result["inputs"] = _dotted(result["inputs"], frozenset(Input.model_fields))
    if isinstance(connections := result.get("connections"), dict) and "circuit" in connections:
        connections["circuit"] = _dotted(connections["circuit"])
    for entry in result["at"] if isinstance(result.get("at"), list) else ():
        if isinstance(entry, dict) and "set" in entry:
            entry["set"] = _dotted(entry["set"])
    for component in tables_in(result, "components"):
        for key in component.keys() & {"parameters", "start"}:
            component[key] = _dotted(component[key])
    return result


def merged(base: Any, change: Any, path: tuple[str, ...] = ()) -> Any:
    """`base` with `change` laid over it. Tables merge; lists and inputs are replaced whole."""
    if not (isinstance(base, dict) and isinstance(change, dict)):
        return change
    if len(path) == 2 and path[0] == "inputs":
        return change
    result = dict(base)
    if path == ("master",) or (len(path) == 2 and path[0] == "components"):
        for key in change.keys() & _EXCLUDES.keys():
            result.pop(_EXCLUDES[key], None)
        if path == ("master",) and "tolerance" in change:
            result.pop("plain", None)  # It goes with the step.
        if path == ("master",) and change.keys() & {"tolerance", "step"}:
            result.pop("ecco", None)
    for key, value in change.items():
        result[key] = merged(result.get(key), value, (*path, key))
    return result


def _substituted(value: Any, parameters: Mapping[str, Any], used: set[str]) -> Any:
    if isinstance(value, dict):
        return {key: _substituted(item, parameters, used) for key, item in value.items()}
    if isinstance(value, list):
        return [_substituted(item, parameters, used) for item in value]
    if not isinstance(value, str):
        return value
    used.update(REFERENCE.findall(value))
    if not REFERENCE.fullmatch(value):
        return value
    if value[1:] not in parameters:
        raise InputError(f"{value} is not under [parameters]. {suggest(value[1:], parameters)}")
    return parameters[value[1:]]


class Scenario:
    """Components, their connections and an experiment.

    `data` has the keys of a scenario file, and paths in it are relative to `folder`.
    """

    def __init__(
        self,
        data: Mapping[str, Any] | None = None,
        *,
        name: str = "scenario",
        folder: str | os.PathLike[str] = ".",
    ) -> None:
        self.name = name
        self.folder = (working_folder() / folder).resolve()
        self.path: Path | None = None
        """The file that it was read from."""
        self.data = normalised(data or {})
        self.overrides: dict[str, Any] = {}
        """Values by `component.variable`. Only the FMU can say which kind of variable each is."""
        self.changes: dict[str, Any] = {}
        """Everything that `changed` was given, for the record of a run."""
        if "extends" in self.data:
            from cobond.scenario.files import extended

            self.data = extended(self.data, self.folder)

    def __repr__(self) -> str:
        return f"<Scenario {self.name}: {', '.join(self.data.get('components', ()))}>"

    @property
    def place(self) -> str:
        """What messages call it."""
        return self.path.name if self.path else self.name

    def add(self, name: str, model: str | type | None = None, **keys: Any) -> Scenario:
        """Add a component. `keys` are those of a scenario file: `fmu`, `parameters`, `start`..."""
        components = self.data.setdefault("components", {})
        if name in components:
            raise InputError(f"{self.place}: there is a component {name} already. Rename one.")
        components.update(
            normalised({"components": {name: {"model": model, **keys}}})["components"]
        )
        return self

    def bond(self, *ports: str) -> Scenario:
        """Join two or more ports."""
        self.data.setdefault("connections", {}).setdefault("bonds", []).append(list(ports))
        return self

    def circuit(self, branches: Mapping[str, Sequence[str | int]]) -> Scenario:
        """Put electrical ports between their plus and minus nodes. Node "0" is ground."""
        self.data.setdefault("connections", {}).setdefault("circuit", {}).update(plain(branches))
        return self

    def connect(
        self, source: str, to: str, *, gain: float | None = None, offset: float | str | None = None
    ) -> Scenario:
        """Feed an input from an output."""
        signal = plain({"from": source, "to": to, "gain": gain, "offset": offset})
        self.data.setdefault("connections", {}).setdefault("signals", []).append(signal)
        return self

    def drive(self, name: str, value: Any = None, **keys: Any) -> Scenario:
        """Give an input a constant value, a `formula=` or a `table=` with its `column=`."""
        self.data.setdefault("inputs", {})[name] = plain({"value": value, **keys})
        return self

    def check(self, signal: str, **keys: Any) -> Scenario:
        """Add a check: `min=`, `max=`, `value=` with `tolerance=`, `at=` or `max_error=`."""
        self.data.setdefault("checks", []).append(plain({"signal": signal, **keys}))
        return self

    def changed(self, values: Mapping[str, Any]) -> Scenario:
        """A copy with other values, named as for `--set`.

        A name is one of the scenario's parameters, `component.variable`, or the path of a key
        such as `master.max_step`.
        """
        result = copy.deepcopy(self)
        with at(self.place):
            for name, value in plain(values).items():
                result._change(name, value)
                result.changes[name] = value
        return result

    def _change(self, name: str, value: Any) -> None:
        head, _, rest = name.partition(".")
        components, parameters = self.data.get("components", {}), self.data.get("parameters", {})
        if not (isinstance(components, dict) and isinstance(parameters, dict)):
            validate(self.data)
        if rest and head in components:
            self.overrides[name] = value
        elif rest and head != "parameters" and head in Document.model_fields:
            keys = [rest] if head == "inputs" else rest.split(".", 2)
            for key in reversed([head, *keys]):
                value = {key: value}
            self.data = merged(self.data, value)
        elif (short := name.removeprefix("parameters.")) in parameters:
            if short not in self._resolved()[1]:
                raise InputError(f"setting {short} has no effect, as nothing uses ${short}.")
            parameters[short] = value
        elif rest:
            raise InputError(f"cannot set {name}: no component {head}. {suggest(head, components)}")
        else:
            hint = f" {suggest(name, parameters)}" if parameters else ""
            raise InputError(
                f"cannot set {name}: it is not under [parameters].{hint} "
                "A component's variable is named component.variable."
            )

    def _resolved(self) -> tuple[dict[str, Any], set[str]]:
        used: set[str] = set()
        data = copy.deepcopy(self.data)
        given = data.get("parameters", {})
        if not isinstance(given, dict):
            return data, used
        parameters: dict[str, Any] = {}
        for name, value in given.items():
            # Only a whole value may name an earlier parameter, so that lists cannot multiply.
            is_text = isinstance(value, str)
            parameters[name] = _substituted(value, parameters, used) if is_text else value
        # A formula stays text: its parser resolves $NAME, with the value's unit.
        for entry in tables_in(data, "inputs"):
            if isinstance(entry.get("formula"), str) and REFERENCE.fullmatch(entry["formula"]):
                entry["formula"] = f"({entry['formula']})"
        for key in data.keys() - {"parameters", "description", "warnings"}:
            data[key] = _substituted(data[key], parameters, used)
        return {**data, "parameters": parameters}, used

    def document(self) -> Document:
        """The checked keys, with each "$NAME" replaced by its value."""
        with at(self.place):
            return validate(self._resolved()[0])
