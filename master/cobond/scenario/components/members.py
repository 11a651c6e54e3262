"""Components made into members: their FMUs built and opened, and their values set."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from cobond.errors import InputError
from cobond.importer import open_fmu
from cobond.importer.description import Description, Unit, Value, Variable
from cobond.messages import at, shown, suggest
from cobond.scenario import schema
from cobond.scenario.components.bonds import declared_port
from cobond.scenario.components.signal_units import inferred_units
from cobond.scenario.names import elements_of, variable_of
from cobond.scenario.reuse import once
from cobond.scenario.settings import duration
from cobond.scenario.text import locate
from cobond.scenario.units import ONE, are_compatible, split_quantity
from cobond.scenario.values import check_requirements, scalar_for, shape_of, value_for
from cobond.system import Member
from cobond_fmus.errors import BuildError, ModelError
from cobond_fmus.export.cache import cached_fmus
from cobond_fmus.recipe import Assembly, Column, Recipe, Values

Backend = Literal["native", "python"]

_PARAMETERS = ("parameter", "structuralParameter")


def model_name(written: str, folder: Path) -> str:
    """A library class, or `/absolute/file.py:Class`."""
    file, colon, name = written.rpartition(":")
    if written.lower().endswith(".fmu"):
        raise InputError(f"{written} is an FMU, not a model. Name it with the key fmu.")
    if written.endswith(".py"):
        raise InputError(f"name the class too, as in {written}:MyClass.")
    return f"{locate(file, folder)}:{name}" if colon else written


def _numbers(name: str, items: list[Any]) -> Values:
    if items and all(isinstance(item, list) for item in items):
        return tuple(_numbers(name, item) for item in items)
    if not all(type(item) in (int, float) and abs(item) < 1e308 for item in items):
        raise InputError(f"the list {name} takes bare numbers, not {shown(items)}.")
    return tuple(map(float, items))


def _recipe(component: schema.Component, folder: Path) -> Recipe:
    assert component.model is not None
    tables: list[tuple[str, Values | Column]] = []
    for name, value in sorted(component.parameters.items()):
        if isinstance(value, list):
            tables.append((name, _numbers(name, value)))
        elif name.endswith(".file") and isinstance(value, str):
            table = name.removesuffix(".file")
            if not isinstance(column := component.parameters.get(f"{table}.column"), str):
                raise InputError(
                    f'name the column too: {table} = {{ file = "...", column = "..." }}.'
                )
            tables.append((table, Column(str(locate(value, folder)), column)))
    takes = tuple(sorted(component.takes.items()))
    return Recipe(model_name(component.model, folder), takes, tuple(tables))


def _open(path: Path) -> Description:
    return once(path, lambda: open_fmu(path))


def built(recipes: Mapping[str, Recipe | Assembly], backend: Backend) -> dict[str, Description]:
    """An FMU for each recipe. The keys are the places that an error names."""
    distinct = list(dict.fromkeys(recipes.values()))
    try:
        paths = once((*distinct, backend), lambda: cached_fmus(distinct, backend))
    except (ModelError, BuildError) as error:
        if len(recipes) == 1:
            raise InputError(f"{next(iter(recipes))}: {error}") from None
        # They were built together: find the one at fault.
        for place, recipe in recipes.items():
            built({place: recipe}, backend)
        raise InputError(str(error)) from None
    opened = {recipe: _open(path) for recipe, path in zip(distinct, paths, strict=True)}
    return {place: opened[recipe] for place, recipe in recipes.items()}


def _built_as_wished(
    recipes: dict[str, Recipe], document: schema.Document, backend: Backend
) -> dict[str, Description]:
    """On a connected port, `takes` is a wish: one that cannot be met is dropped from `recipes`."""
    try:
        return built(recipes, backend)
    except InputError:
        connections = document.connections
        joined = {*connections.circuit, *(port for bond in connections.bonds for port in bond)}
        if not joined or not any(recipe.takes for recipe in recipes.values()):
            raise
    for place, recipe in recipes.items():
        try:
            built({place: recipe}, backend)
        except InputError as error:
            name = place.removeprefix("components.")
            kept = tuple(wish for wish in recipe.takes if f"{name}.{wish[0]}" not in joined)
            recipes[place] = dataclasses.replace(recipe, takes=kept)
            variables = built({place: recipes[place]}, backend)[place].variables
            if any(f"{port}.{letter}" not in variables for port, letter in recipe.takes):
                raise error from None
    return built(recipes, backend)


def tied_states(fmu: Description) -> set[str]:
    """Declared states that constraints tie. They take start values even if they are calculated."""
    return {u.name for level in fmu.extensions.constraints for u in level.unknowns if u.is_state}


def _check_kind(variable: Variable, key: str, fmu: Description) -> None:
    name = variable.name
    if variable.clock:
        raise InputError(f"{name} is a clock, and takes no value. Give its timing under [inputs].")
    if not (variable.settable or name in tied_states(fmu)) or variable.is_internal:
        others = [v.name for v in fmu.variables.values() if v.settable and not v.is_internal]
        reason = "a constant" if variable.variability == "constant" else "calculated by the model"
        raise InputError(
            f"{name} is {reason}, so a value for it cannot take effect. {suggest(name, others)}"
        )
    if key == "parameters" and variable.causality == "input":
        raise InputError(f"{name} is an input, not a parameter. Give it under [inputs].")
    if key == "parameters" and variable.causality not in _PARAMETERS:
        raise InputError(f"{name} is not a parameter. Give it in start = {{ {name} = ... }}.")
    if key == "start" and variable.causality in _PARAMETERS:
        raise InputError(f"{name} is a parameter. Give it in parameters = {{ {name} = ... }}.")


def assigned(
    member: Member, name: str, value: Any, key: str = "", unit: Unit | None = None
) -> Member:
    """`member` with one more value. `key` is the scenario's key, which limits the kind.

    `unit` is the one that the variable takes from its connections, if it declares none.
    """
    if member.recipe and (elements := elements_of(member.fmu, name)):
        values = value if isinstance(value, list) else [value] * len(elements)
        if len(values) != len(elements):
            raise InputError(f"{name} has {len(elements)} elements. Give as many values, or one.")
        parts = (
            assigned(dataclasses.replace(member, values={}), *pair, key)
            for pair in zip(elements, values, strict=True)
        )
        new = {each: x for part in parts for each, x in part.values.items()}
        return dataclasses.replace(member, values={**member.values, **new})
    variable, element = variable_of(member, name)
    if unit and isinstance(value, str) and (written := split_quantity(value)[1]):
        # Nothing says whether a parameter in degC is a temperature or a rise in one.
        is_clear = variable.causality == "input" or not (written.offset or unit.offset)
        if not is_clear and are_compatible(written, unit):
            raise InputError(f"{name} works in {unit.name} here. Give it as a bare number in that.")
        if written.exponents != ONE.exponents:
            variable = dataclasses.replace(variable, unit=unit)
    _check_kind(variable, key, member.fmu)
    shape = shape_of(variable, member.fmu, member.values)
    converted: Value
    if element is None:
        converted = value_for(variable, shape, value)
    else:
        old = member.values.get(variable.main_name, variable.start)
        items = list(old) if isinstance(old, tuple) else [old or 0]
        items *= math.prod(shape) if len(items) == 1 else 1
        if len(items) != math.prod(shape):
            raise InputError(f"{variable.name} has changed its size. Give all its elements.")
        items[element] = scalar_for(variable, value)
        converted = tuple(items)
    return dataclasses.replace(member, values={**member.values, variable.main_name: converted})


def _check_named_once(place: str, values: Mapping[str, Any], fmu: Description) -> None:
    written: dict[str, str] = {}
    for name in (name for name in values if name in fmu.variables):
        other = written.setdefault(fmu.variables[name].main_name, name)
        if values[other] != values[name] and other != name:
            raise InputError(
                f"{place}: {other} and {name} are two names of one variable, and are given "
                "different values. Remove one of the two."
            )


def _member(
    name: str,
    component: schema.Component,
    fmu: Description,
    recipe: Recipe | None,
    overrides: Mapping[str, Any],
    units: Mapping[str, Unit],
) -> Member:
    place = f"components.{name}"
    ports = dict(fmu.ports)
    for port, declared in component.ports.items():
        with at(f"{place}.ports.{port}"):
            ports[port] = declared_port(port, declared, fmu)
    step = duration(f"{place}.step", component.step)
    interface = component.interface or next(iter(fmu.interfaces))
    if step and interface == "scheduled-execution":
        raise InputError(f"{place}.step: scheduled execution has clocks, not steps. Remove it.")
    if interface not in fmu.interfaces:
        raise InputError(
            f"{place}.interface: {fmu.name} does not offer {interface}. Remove the key interface."
        )
    member = Member(
        name, fmu, {}, ports, step, interface, component.get_after_set, recipe, component.process
    )
    compiled_in = set()
    for table, source in recipe.tables if recipe else ():
        keys = (".file", ".column") if isinstance(source, Column) else ("",)
        compiled_in |= {table + key for key in keys}
    for at_once in (component.parameters, component.start, overrides):
        _check_named_once(place, at_once, fmu)
    given = [
        (f"{place}.{key}.{variable}", variable, value, key)
        for key, values in (("parameters", component.parameters), ("start", component.start))
        for variable, value in values.items()
        if variable not in overrides and not (key == "parameters" and variable in compiled_in)
    ]
    given += [(f"set {name}.{v}", v, x, "") for v, x in overrides.items() if v not in compiled_in]
    # Structural parameters come first, as they give the arrays their sizes.
    structural = {v.name for v in fmu.variables.values() if v.causality == "structuralParameter"}
    for where, variable, value, key in sorted(given, key=lambda item: item[1] not in structural):
        with at(where):
            member = assigned(member, variable, value, key, units.get(f"{name}.{variable}"))
    with at(place):
        check_requirements(fmu, member.values)
    return member


def _new_sizes(values: Mapping[str, Any], fmu: Description) -> list[tuple[str, Values]]:
    """A model's sizes are compiled in, and show as parameters whose two limits are the same."""
    return [
        (name, (float(value),))
        for name, value in sorted(values.items())
        if (type(value) in (int, float) or (isinstance(value, str) and value.isdecimal()))
        and not (type(value) is int and abs(value) > 1e308)
        and (variable := fmu.variables.get(name))
        and float(value) != variable.minimum == variable.maximum is not None
    ]


def make_members(
    document: schema.Document, overrides: Mapping[str, Any], folder: Path, backend: Backend
) -> list[Member]:
    if not document.components:
        raise InputError('there are no components. Add [components.NAME] with model = "...".')
    changes: dict[str, dict[str, Any]] = {name: {} for name in document.components}
    for full_name, value in overrides.items():
        name, _, variable = full_name.partition(".")
        changes[name][variable] = value
    recipes: dict[str, Recipe] = {}
    fmus: dict[str, Description] = {}
    opened: dict[Path, Description] = {}
    for name, component in document.components.items():
        with at(place := f"components.{name}"):
            if (component.model is None) == (component.fmu is None):
                raise InputError('give either model = "Class" or fmu = "file.fmu".')
            if component.fmu is None:
                lists = {
                    k: v
                    for k, v in changes[name].items()
                    if isinstance(v, list) or k.endswith((".file", ".column"))
                }
                update = {"parameters": {**component.parameters, **lists}}
                recipes[place] = _recipe(component.model_copy(update=update), folder)
            elif component.takes:
                raise InputError("takes cannot turn a port of a finished FMU. Remove it.")
            else:
                path = locate(component.fmu, folder)
                fmus[place] = opened[path] = opened.get(path) or _open(path)
    fmus.update(_built_as_wished(recipes, document, backend))
    resized = {}
    for name, component in document.components.items():
        place, given = f"components.{name}", {**component.parameters, **changes[name]}
        if (recipe := recipes.get(place)) and (sizes := _new_sizes(given, fmus[place])):
            resized[place] = dataclasses.replace(recipe, tables=(*recipe.tables, *sizes))
    recipes |= resized
    fmus |= built(resized, backend)
    values = {name: {**c.parameters, **changes[name]} for name, c in document.components.items()}
    units = inferred_units(document, {name: fmus[f"components.{name}"] for name in values}, values)
    members = []
    for name, component in document.components.items():
        place = f"components.{name}"
        recipe = recipes.get(place)
        members.append(_member(name, component, fmus[place], recipe, changes[name], units))
    return members
