"""A model or a whole system as one file for another tool: an FMU, or an SSP."""

from __future__ import annotations

import os
import re
import tempfile
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Literal, Unpack

from lxml import etree

from cobond.api.container.packing import container_files
from cobond.api.running import MasterOptions, prepare
from cobond.errors import InputError
from cobond.full_disk import reporting_full_disk
from cobond.importer.archive import zipped
from cobond.messages import at
from cobond.scenario.build import Source
from cobond.scenario.components.members import model_name
from cobond.scenario.definition import plain
from cobond.scenario.ssp.generated import source_model
from cobond.scenario.ssp.writer import description_file
from cobond.scenario.text import working_folder
from cobond.system import Member, Signal, System
from cobond_fmus import Component, Stepper
from cobond_fmus.errors import BuildError, ModelError
from cobond_fmus.export import build as build_fmu
from cobond_fmus.export import packaging
from cobond_fmus.export.archive import write_archive
from cobond_fmus.export.compiler import find_compiler
from cobond_fmus.export.loading import resolve
from cobond_fmus.language import model_of
from cobond_fmus.language.model import Model
from cobond_fmus.language.symbolic.flattening import flatten
from cobond_fmus.recipe import Assembly, Recipe, Wire


class _Resources:
    """The FMUs of an SSP. Equal ones are packed once, and all compile side by side."""

    def __init__(self, pool: ThreadPoolExecutor, scratch: Path, fmi: int, platforms: Sequence[str]):
        self._pool, self._scratch, self._fmi, self._platforms = pool, scratch, fmi, platforms
        self._names: dict[object, str] = {}
        self.files: dict[str, Future[bytes]] = {}

    def pack(self, content: Member | Model) -> str:
        key: object = id(content)
        if isinstance(content, Member):
            key = (content.fmu.sha256, content.recipe and repr(sorted(content.values.items())))
        if key not in self._names:
            stem = re.sub(r"[^\w-]", "_", content.name, flags=re.ASCII)
            # Numbered, since some file systems cannot tell names apart by their case.
            name = self._names[key] = f"resources/{len(self._names) + 1}_{stem}.fmu"
            self.files[name] = self._start(content, self._scratch / name)
        return self._names[key]

    def _start(self, content: Member | Model, path: Path) -> Future[bytes]:
        if isinstance(content, Member):
            if content.recipe is None:
                return self._pool.submit(zipped, content.fmu.origin)
            # The values go into the FMU too, since some tools ignore an SSP's parameter bindings.
            content = resolve(content.recipe).with_starts(content.values)
        write = packaging.prepare(content, "native", self._fmi, self._platforms)
        return self._pool.submit(lambda: write(path).read_bytes())


def _ssp(
    system: System, description: str, scratch: Path, fmi: int, platforms: Sequence[str]
) -> Mapping[str, bytes]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        resources = _Resources(pool, scratch, fmi, platforms)
        files = description_file(system, description, resources.pack)
        return {**files, **{name: job.result() for name, job in resources.files.items()}}


def _one_model(system: System, description: str) -> Model:
    members = {member.name: member for member in system.members}

    def label(signal: Signal) -> str:
        return members[signal.member].label(signal.variable)

    parts = [
        ("" if isinstance(m.recipe, Assembly) else m.name, resolve(m.recipe).with_starts(m.values))
        for m in system.members
        if m.recipe is not None
    ]
    wires = [
        Wire(label(link.target), tuple((label(s), gain) for s, gain in link.terms), link.offset)
        for link in system.links
    ]
    for drive in system.drives:
        name = f"{label(drive.target)}.source"
        parts.append((name, source_model(name, drive.source, system.settings.start_time)))
        wires.append(Wire(label(drive.target), ((f"{name}.y", 1.0),)))
    model = flatten(system.name, parts, wires)
    inputs = {variable.name for variable in model.inputs}
    ports = tuple(port for port in model.ports if {port.shared, port.summed} & inputs)
    return replace(model, description=description or model.description, ports=ports)


def _fmu(
    system: System, description: str, scratch: Path, fmi: int, platforms: Sequence[str]
) -> Mapping[str, bytes]:
    built = packaging.prepare(_one_model(system, description), "native", fmi, platforms)(scratch)
    with zipfile.ZipFile(built) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    root, settings = etree.fromstring(files["modelDescription.xml"]), system.settings
    experiment = etree.Element(
        "DefaultExperiment",
        startTime=repr(settings.start_time),
        stopTime=repr(settings.stop_time),
        stepSize=repr(settings.output_interval),
    )
    root.find("LogCategories").addnext(experiment)
    etree.indent(root)
    files["modelDescription.xml"] = etree.tostring(root, encoding="UTF-8", xml_declaration=True)
    return files


def export(
    scenario: Source,
    out: str | os.PathLike[str],
    *,
    fmi: int | None = None,
    platforms: Sequence[str] = (),
    **options: Unpack[MasterOptions],
) -> Path:
    """Write a system as SSP 1.0, or as one FMU, by the ending of `out`; return its path.

    That FMU solves the equations of all components, or nests their FMUs if any has none.
    `fmi` is the version of the FMUs that are built: by default 2 inside an SSP, as more tools read
    that, and 3 for a single FMU. The other options override the scenario, as for `run`.
    """
    path, kind = Path(out), Path(out).suffix.lower()
    if kind not in (".ssp", ".fmu"):
        raise InputError(f"{out}: the ending says what to write. End it in .ssp or .fmu.")
    if fmi not in (None, 2, 3):
        raise InputError(f"there is no export to FMI {fmi!r}. Choose 3 or 2.")
    job = prepare(scenario, options)
    nests = kind == ".fmu" and not all(member.has_equations for member in job.system.members)
    for member, variable, _ in () if nests else job.system.driven_parameters:
        raise InputError(
            f"{member}.{variable} is a parameter, and only inputs can be exported with a formula "
            "or a table. Give it a constant."
        )
    system, description = job.system, job.scenario.document().description
    sources = [job.scenario.path, *(member.fmu.origin for member in system.members)]
    if any(source and source.resolve() == path.resolve() for source in sources):
        raise InputError(f"{out} is what the system is read from. Choose another name.")
    make = container_files if nests else _ssp if kind == ".ssp" else _fmu
    version = fmi or (2 if kind == ".ssp" else 3)
    try:
        with (
            reporting_full_disk(f"{out} or a temporary file"),
            at(job.scenario.place),
            tempfile.TemporaryDirectory(prefix="cobond-") as scratch,
        ):
            write_archive(path, make(system, description, Path(scratch), version, platforms))
    except (ModelError, BuildError) as error:
        raise InputError(f"{job.scenario.place}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}. Choose another place.") from None
    if system.stop_when:
        warnings.warn(f"{path.name} has no stop_when, and runs to the stop time.", stacklevel=2)
    return path


def _model(model: str | type, loops: bool) -> Model:
    if isinstance(model, type) and issubclass(model, Component) and not issubclass(model, Stepper):
        return model_of(model, loops=loops)
    return resolve(Recipe(model_name(plain(model), working_folder())), loops=loops)


def build(
    model: str | type,
    out: str | os.PathLike[str] = ".",
    *,
    backend: Literal["native", "python"] | None = None,
    fmi: int = 3,
    platforms: Sequence[str] = (),
) -> Path:
    """Write the FMU of a component class, a library name or `file.py:Class`; return its path.

    `out` is a folder, or the file itself if it ends in `.fmu`. The back end is native by default,
    or python where there is no compiler.
    """
    if backend not in (None, "native", "python") or fmi not in (2, 3):
        raise InputError("the backend is native or python, and the FMI version 3 or 2.")
    with reporting_full_disk(f"{out} or a temporary file"):
        chosen = backend or ("native" if platforms or find_compiler() else "python")
        try:
            solved = _model(model, loops=chosen == "native")
            return build_fmu(solved, Path(out), chosen, fmi, platforms=platforms)
        except (ModelError, BuildError) as error:
            raise InputError(str(error)) from None
        except OSError as error:
            raise InputError(
                f"cannot write to {out}: {error.strerror}. Choose another place."
            ) from None
