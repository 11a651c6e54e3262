"""Describes the installed cobond's public interface as plain data, and compares two such.

A description has an entry for each function, class, returned object, command, table of a scenario
and library component. Only public names are used here, so that a release can describe itself.
"""

import contextlib
import importlib
import inspect
import io
import json
import re
import tempfile
import typing

import cobond
from cobond.cli import main
from cobond_fmus import library

# Users get these from cobond, and never construct them.
RETURNED = (
    "Comparison",
    "Inspection",
    "Linearisation",
    "Replay",
    "Result",
    "RunFailed",
    "Study",
    "Sweep",
    "Term",
    "Trial",
)
BLOCK = {
    "experiment": {"stop_time": 1, "output_interval": 0.5},
    "components": {"block": {"model": "ThermalNode"}},
    "inputs": {"block.heat.Phi": 5},
    "checks": [{"signal": "block.T", "min": 0}],
}


def public(names):
    return sorted(name for name in names if not name.startswith("_"))


def signature(function, is_method=False):
    """`**options: Unpack[Options]` counts as the keywords that it stands for."""
    entry = {"positional": [], "keywords": [], "required": [], "defaults": {}}
    for argument in list(inspect.signature(function).parameters.values())[is_method:]:
        name, kind = argument.name, argument.kind
        if kind is argument.VAR_POSITIONAL:
            entry["positional"].append("*")
        elif kind is argument.VAR_KEYWORD:
            unpacked = re.search(r"Unpack\[(\w+)\]", str(argument.annotation))
            options = unpacked and getattr(inspect.getmodule(function), unpacked[1])
            entry["keywords"] += list(options.__annotations__) if options else ["**"]
        else:
            if kind is not argument.KEYWORD_ONLY:
                entry["positional"].append(name)
            if kind is not argument.POSITIONAL_ONLY:
                entry["keywords"].append(name)
            if argument.default is argument.empty:
                entry["required"].append(name)
            else:
                entry["defaults"][name] = repr(argument.default)
    return entry


def describe_class(name, cls):
    attributes = public({*dir(cls), *inspect.get_annotations(cls)} - {*dir(tuple), *dir(Exception)})
    entry = {"attributes": attributes}
    if issubclass(cls, Exception):
        entry["bases"] = [base.__name__ for base in cls.__mro__]
    elif typing.Protocol in cls.__bases__:
        # A user's class has to have all of these, so there must be no new ones.
        entry["required"] = attributes if cls.__name__ not in ("Run", "Step") else []
    elif cls.__name__ not in RETURNED:
        entry |= signature(cls)
    yield name, entry
    for attribute in attributes:
        if inspect.isfunction(method := inspect.getattr_static(cls, attribute, None)):
            yield f"{name}.{attribute}", signature(method, is_method=True)


def python_names(modules):
    for module, names in modules.items():
        for name in names:
            if not hasattr(importlib.import_module(module), name):
                continue
            value = getattr(importlib.import_module(module), name)
            if inspect.isclass(value):
                yield from describe_class(f"{module}.{name}", value)
            else:
                yield f"{module}.{name}", signature(value) if inspect.isfunction(value) else {}


def library_components():
    """Scenarios rely on a component's names, units and default values."""
    for name in library.__all__:
        component, defaults = getattr(library, name), {}
        for attribute in public(dir(component)):
            declared = getattr(component, attribute)
            kind = type(declared).__name__
            if hasattr(declared, "takes"):
                defaults[attribute] = f"{kind} takes {declared.takes}"
            elif hasattr(declared, "unit") and declared.name == attribute:
                value = declared.values if kind == "ListParameter" else declared.value
                defaults[attribute] = f"{kind} {value} {declared.unit and declared.unit.name}"
        yield f"cobond_fmus.library.{name}", {"defaults": defaults}


def returned_objects():
    """What a program reads from them, and from the JSON that they give."""
    comparison = cobond.compare(BLOCK)
    study = cobond.study(BLOCK, schemes=["jacobi"], degrees=[0], steps=[0.5], tolerances=[])
    inspection, linear = cobond.inspect(BLOCK), cobond.linearise(BLOCK)
    with tempfile.TemporaryDirectory() as folder:
        sweep = cobond.sweep(BLOCK, {"block.C_th": [1]}, out=folder, workers=1)
    for name, value in {
        "compare()": comparison,
        "run()": comparison.result,
        "run().checks[0]": comparison.result.checks[0],
        "study().points[0]": study.points[0],
        "inspect().fmus[0]": inspection.fmus[0],
        "inspect().components[0]": inspection.components[0],
        "linearise().modes[0]": linear.modes[0],
        "sweep()": sweep,
    }.items():
        yield f"cobond.{name}", {"attributes": public(dir(value))}
    for name, keys in {
        "examples()": cobond.examples(),
        "run().summary": comparison.result.summary,
        "run().summary['energy']": comparison.result.summary["energy"],
        "run().summary['checks'][0]": comparison.result.summary["checks"][0],
        "inspect().as_dict()": inspection.as_dict(),
        "inspect().as_dict()['fmus'][0]": inspection.as_dict()["fmus"][0],
        "inspect().as_dict()['components'][0]": inspection.as_dict()["components"][0],
        "linearise().as_dict()": linear.as_dict(),
        "sweep().summary": sweep.summary,
        "sweep().names": sweep.names,
    }.items():
        yield f"cobond.{name}", {"keys": sorted(keys)}


def printed_by(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main(list(arguments)) == 0
    return output.getvalue()


def commands():
    listed = re.findall(r"^  (\w+)", printed_by("--help").partition("Commands:")[2], re.MULTILINE)
    for command in [(), *((name,) for name in listed)]:
        options = printed_by(*command, "--help").partition("Options:")[2]
        # An option's usage, such as "--format [csv|parquet]", ends at two spaces.
        for usage in re.findall(r"^  (-.*?)(?:  |$)", options, re.MULTILINE):
            choices = re.search(r"[\[<](\S+\|\S+)[\]>]", usage)
            for flag in re.findall(r"(?<!\S)-[\w-]+", usage):
                entry = {"choices": choices[1].split("|")} if choices else {}
                yield " ".join(["cobond", *command, flag]), entry


def scenario_keys():
    schema = json.loads(printed_by("schema"))

    def visit(path, node):
        node = schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        if "anyOf" in node:
            for option in node["anyOf"]:
                yield from visit(path, option)
        elif keys := node.get("properties"):
            defaults = {k: v["default"] for k, v in keys.items() if v.get("default") is not None}
            required = node.get("required", [])
            yield path, {"keys": list(keys), "required": required, "defaults": defaults}
            for key, child in keys.items():
                yield from visit(f"{path}.{key}", child)
        elif "enum" in node:
            yield path, {"choices": node["enum"]}
        elif isinstance(child := node.get("items") or node.get("additionalProperties"), dict):
            yield from visit(f"{path}.*", child)

    return visit("scenario", schema)


def describe(modules):
    """`modules` has the names to look for in each Python module."""
    parts = python_names(modules), library_components(), returned_objects(), commands()
    return {name: entry for part in (*parts, scenario_keys()) for name, entry in part}


def breaks(released, current):
    """Each difference that could break a program written against `released`."""
    for name, entry in released.items():
        if name not in current:
            yield f"{name} is gone"
            continue
        for aspect, old in entry.items():
            new = current[name].get(aspect, type(old)())
            if aspect == "positional":
                broken = [] if new[: len(old)] == old else new or old
            elif aspect == "required":
                broken = [word for word in new if word not in old]
            elif aspect == "defaults":
                broken = [key for key in old if new.get(key) != old[key]]
            else:
                broken = [word for word in old if word not in new]
            if broken:
                yield f"{name}: {aspect} changed: {broken}"
