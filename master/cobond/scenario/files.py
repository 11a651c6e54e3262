"""Scenario files: the user's, the shipped examples, and those that start a new project."""

from __future__ import annotations

import functools
import itertools
import json
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from cobond.errors import InputError
from cobond.full_disk import all_or_none
from cobond.messages import at, shown, suggest
from cobond.scenario.definition import REFERENCE, Scenario, merged, normalised, tables_in
from cobond.scenario.schema import json_schema
from cobond.scenario.text import decode, locate, read_bytes, working_folder

MAX_BYTES = 16 * 2**20
MAX_EXTENDS = 32
_STARTER = Path(__file__).with_name("starter")


_parsed = functools.lru_cache(maxsize=8)(tomllib.loads)
"""Its result is shared, and so has to be copied."""


@functools.cache
def _example_folder() -> Path:
    package = Path(__file__).resolve().parents[1]
    # A wheel carries them inside the package; a checkout has them at its top.
    folder = package / "scenarios"
    return folder if folder.is_dir() else package.parents[1] / "scenarios"


def examples() -> dict[str, Path]:
    """The shipped scenarios, by name."""
    return {path.stem: path for path in sorted(_example_folder().glob("*.toml"))}


def is_fmu(path: Path) -> bool:
    return path.suffix.lower() == ".fmu" or (path / "modelDescription.xml").is_file()


def find(source: str, folder: Path) -> Path:
    """The scenario that a path, or the name of an example, stands for."""
    if re.fullmatch(r"[\w-]{1,100}", source) and not is_fmu(folder / source):
        name = f"{source}.toml"
        for path in (folder / source, folder / name, _example_folder() / name):
            if path.is_file():
                return path.resolve()
        if not (folder / source).is_dir():
            raise InputError(f"{source} is no file and no example. {suggest(source, examples())}")
    path = locate(source, folder)
    if path.is_dir() and not is_fmu(path):
        inside = sorted(path.glob("*.toml"))
        remedy = f", such as {inside[0]}" if inside else ""
        raise InputError(f"{source} is a folder. Name a scenario file{remedy}.")
    return path


def _split_variant(source: str) -> tuple[str, str]:
    """`system.ssp#Variant.ssd` names one of the systems in an archive."""
    found = re.fullmatch(r"(.+\.ssp)#([^/\\]+?)(\.ssd)?", source, re.IGNORECASE)
    found = None if found and not found[3] and Path(source).exists() else found
    return (found[1], found[2] + (found[3] or ".ssd")) if found else (source, "")


def _syntax_message(error: Exception, text: str) -> str:
    # Before Python 3.14, tomllib gives the line's number only in its message.
    found = re.search(r"line (\d+)", str(error))
    line = text.split("\n")[int(found[1]) - 1].strip() if found else ""
    remedy = ""
    if "\\" in line:
        remedy = " In a path, write / for each backslash, or use single quotes."
    elif re.search(r"[^\S \t]|\u200b", line):
        remedy = " Retype its spaces: one is a special character."
    elif re.search("[“”‘’]", line):
        remedy = ' Use straight quotes (").'
    elif re.search(r"=\s*[-+]?\d+,\d", line):
        remedy = " Write numbers with a decimal point."
    elif re.search(r"=\s*[-+]?[\d.]+ *(?![eE][-+\d])[^\W\d]", line):
        remedy = ' A value with a unit goes in quotes, as in "10 mH".'
    elif re.search(r"=\s*[-+]?\.\d|\d\.\s*($|[,}])", line):
        remedy = " A decimal point needs a digit on each side."
    return f"is not valid TOML: {error}{f' in {shown(line, 100)}' if line else ''}.{remedy}"


def _opening_comment(text: str) -> str:
    lines = (line for line in text.strip().split("\n") if not line.startswith("#:schema"))
    comment = itertools.takewhile(lambda line: line.startswith("#"), lines)
    return "\n".join(line.lstrip("#").strip() for line in comment).strip()


def _read(path: Path, chain: tuple[Path, ...], variant: str = "") -> dict[str, Any]:
    if is_fmu(path):
        name = re.sub(r"^(?=\d)|\W", "_", path.stem)[:100]
        return {"components": {name: {"fmu": str(path)}}}
    with at(path.name):
        if path in chain or len(chain) > MAX_EXTENDS:
            raise InputError("extends itself, or too long a chain of files. Remove one 'extends'.")
        if path.suffix.lower() in (".ssp", ".ssd"):
            from cobond.scenario.ssp.reader import read_ssp

            return normalised(read_ssp(path, variant))
        if path.suffix.lower() in (".xml", ".json", ".yml", ".yaml"):
            from cobond.scenario.osp.reader import read_osp

            return normalised(read_osp(path))
        text, _ = decode(read_bytes(path, MAX_BYTES))
        try:
            data = normalised(_parsed(text))
        except (ValueError, RecursionError) as error:
            raise InputError(_syntax_message(error, text)) from None
        if comment := _opening_comment(text):
            data.setdefault("description", comment)
        return extended(data, path.parent, (*chain, path))


def make_paths_absolute(data: dict[str, Any], folder: Path) -> None:
    """Keep an extended scenario's paths relative to its own file."""
    parameters = data.get("parameters")
    for section, key in (("components", "fmu"), ("components", "model"), ("inputs", "table")):
        for entry in tables_in(data, section):
            holder, name = entry, key
            if REFERENCE.fullmatch(str(entry.get(key))) and isinstance(parameters, dict):
                holder, name = parameters, entry[key][1:]
            written = holder.get(name)
            if isinstance(written, str) and (key != "model" or ":" in written):
                is_kept = written.startswith(("~", "$"))
                holder[name] = written if is_kept else str(folder / written.replace("\\", "/"))


def extended(data: dict[str, Any], folder: Path, chain: tuple[Path, ...] = ()) -> dict[str, Any]:
    """`data` laid over the scenario that it extends."""
    change = dict(data)
    source, removed = change.pop("extends", None), change.pop("remove", [])
    if source is None:
        if removed:
            raise InputError("remove: there is nothing to remove from. Add 'extends'.")
        return change
    if not isinstance(source, str) or not isinstance(removed, list):
        raise InputError("extends takes one path or example in quotes, and remove a list of names.")
    with at("extends"):
        # A user's motor_cart.toml may extend the example of the same name.
        is_own_name = bool(chain) and chain[-1].stem == source and source in examples()
        source, variant = _split_variant(source)
        path = examples()[source] if is_own_name else find(source, folder)
        base = _read(path, chain, variant)
    make_paths_absolute(base, path.parent)
    sections = [s for s in (base.get("components"), base.get("inputs")) if isinstance(s, dict)]
    for name in map(str, removed):
        if all(section.pop(name, None) is None for section in sections):
            known = suggest(name, itertools.chain(*sections))
            raise InputError(f"remove: {path.name} has no component or input {name}. {known}")
    # A list of bonds can be replaced, but a circuit's keys merge, so its branches go here.
    connections = base.get("connections")
    if isinstance(connections, dict) and isinstance(circuit := connections.get("circuit"), dict):
        connections["circuit"] = {
            k: v for k, v in circuit.items() if k.split(".")[0] not in removed
        }
    result: dict[str, Any] = merged(base, change)
    return result


def load(source: str | os.PathLike[str]) -> Scenario:
    """Read a scenario file, an SSP or OSP system, a lone FMU, or a shipped example by its name."""
    file, variant = _split_variant(os.fspath(source))
    path = find(file, working_folder())
    # Every project has a file of such a name, and their results must not replace each other.
    is_generic = path.name in ("scenario.toml", "SystemStructure.ssd", "OspSystemStructure.xml")
    project = path.resolve().parent
    if path.suffix == ".xml" and project.name == "config":
        project = project.parent
    name = (project.name if is_generic else "") or path.stem
    name += f"-{Path(variant).stem}" if variant else ""
    scenario = Scenario(_read(path, (), variant), name=name, folder=path.parent)
    scenario.path = path
    scenario.document()
    return scenario


def write_starter(folder: Path) -> list[Path]:
    texts = {
        folder / name.removesuffix(".in"): (_STARTER / name).read_text(encoding="utf-8")
        for name in ("scenario.toml", "models.py.in", "supply.csv")
    }
    texts[folder / "scenario.schema.json"] = json.dumps(json_schema(), indent=2) + "\n"
    for path in texts:
        if os.path.lexists(path):
            raise InputError(f"{path} exists already, and would be lost. Choose another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with all_or_none(texts):
            for path, text in texts.items():
                path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}. Choose another.") from None
    return list(texts)
