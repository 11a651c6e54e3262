"""Checking that a system can be nested, and packing its FMUs with the container's binaries."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cobond.api.container.files import description, tables
from cobond.api.container.program import Program
from cobond.coupling.parts import Parts
from cobond.coupling.setup.capabilities import is_multiple
from cobond.coupling.setup.startup import Startup
from cobond.engine.shared_memory import SharedMemory
from cobond.errors import InputError
from cobond.importer import binary, open_fmu
from cobond.importer.description import Description
from cobond.scenario.ssp.generated import source_model
from cobond.scenario.ssp.writer import fixed_step
from cobond.system import Member, System
from cobond_fmus.export import packaging
from cobond_fmus.export.loading import resolve
from cobond_fmus.export.native.binary import PLATFORMS, targets
from cobond_fmus.export.notices import notice_files
from cobond_fmus.export.store import digest
from cobond_fmus.language.model import Model

_SOURCE = Path(__file__).with_name("native") / "container.c"


def _faults(member: Member, system: System) -> Iterator[str]:
    fmu = member.fmu
    if member.interface != "co-simulation":
        yield f"runs as {member.interface}"
    if fmu.clocks:
        yield "has clocks"
    if fmu.time_unit != 1:
        yield "does not count its time in seconds"
    if any(fmu.variables[n].type == "Binary" for n in (*member.values, *system.fed(member.name))):
        yield "is given binary data"


def _started(system: System, name: str) -> Startup:
    for member in system.members:
        for fault in _faults(member, system):
            raise InputError(
                f"{member.name} {fault}, so it cannot be nested in one FMU. "
                "Export the system as an .ssp."
            )
    settings = system.settings
    if settings.scheme == "implicit":
        raise InputError('an FMU that nests others repeats no step. Use scheme = "gauss-seidel".')
    step = fixed_step(settings)
    settings = replace(settings, step=step, tolerance=None, plain=True, degree=0)
    startup = Startup(replace(system, settings=settings), Parts(), SharedMemory())
    step = startup.settings.step or step
    for role in startup.wiring.roles:
        if role.period and not is_multiple(role.period, step):
            raise InputError(
                f"{role.name} steps by {role.period:g} s. Give a step that divides it."
            )
        if role.period and role.member.get_after_set:
            raise InputError(f"{role.name} has its own step and get_after_set. Remove one.")
    if not system.settings.step:
        warnings.warn(
            f"{name} nests FMUs, and so steps by {step:g} s and holds no tolerance. Choose the "
            "step with --step, and measure its error with compare --plain.",
            stacklevel=2,
        )
    return startup


def _library(member: Member, platform: str, suffix: str) -> Path:
    fmu, interface = member.fmu, member.fmu.co_simulation
    assert interface
    folders = (platform, *filter(None, PLATFORMS.get(platform, ("", None))[1:]))
    if platform == binary.PLATFORM:
        if binary.shipped_library(fmu, interface) or binary.has_sources(fmu):
            found = binary.library(fmu, interface)
            if not binary.needs_wine(found):
                return found
    elif shipped := binary.shipped_in(fmu, interface, folders, suffix):
        return shipped
    raise InputError(
        f"{member.name} has no binary for {platform}, but for "
        f"{', '.join(binary.platforms(fmu)) or 'no platform'}. Choose with --platform."
    )


def _unpacked(fmu: Description, folder: str) -> dict[str, bytes]:
    paths = (path for path in fmu.folder.rglob("*") if path.is_file())
    return {f"{folder}/{p.relative_to(fmu.folder).as_posix()}": p.read_bytes() for p in paths}


def container_files(
    system: System, about: str, scratch: Path, fmi: int, platforms: Sequence[str]
) -> Mapping[str, bytes]:
    built: list[Description] = []

    def build(model: Model) -> Description:
        write = packaging.prepare(model, "native", 3, platforms)
        built.append(open_fmu(write(scratch / f"{len(built)}.fmu")))
        return built[-1]

    def for_platforms(member: Member) -> Member:
        if member.recipe and member.has_equations and (platforms or member.fmu.is_python):
            return replace(member, fmu=build(resolve(member.recipe)))
        return member

    system = replace(system, members=tuple(map(for_platforms, system.members)))
    startup, start = _started(system, system.name), system.settings.start_time
    models = {j: source_model("source", s, start) for j, s in startup.wiring.sources.items()}
    program = Program(startup, {slot: build(model) for slot, model in models.items()})

    files, folders, owners = notice_files(fmi), [], dict[object, str]()
    for number, member in enumerate(program.members):
        # A library that is loaded from another path has static variables of its own.
        key = member.fmu.sha256 if member.has_equations else number
        if key not in owners:
            owners[key] = f"fmus/{len(owners) + 1}"
            files |= _unpacked(member.fmu, f"resources/{owners[key]}")
        folders.append(owners[key])
    hashes = (member.fmu.sha256 for member in program.members)
    token = digest(tables(program, [("", "")] * len(folders), "", fmi), *hashes)[:32]

    identifier = re.sub(r"\W|^(?=\d)", "_", system.name, flags=re.ASCII)
    for platform, path, compiler in targets(identifier, fmi, platforms):
        places = []
        for member, own in zip(program.members, folders, strict=True):
            library = _library(member, platform, path.suffix)
            inside = f"binaries/{platform}/{library.name}"
            if library.is_relative_to(member.fmu.folder):
                inside = library.relative_to(member.fmu.folder).as_posix()
            files[f"resources/{own}/{inside}"] = library.read_bytes()
            places.append((own, inside))
        (scratch / "system.h").write_text(tables(program, places, token, fmi), encoding="ascii")
        options = ["-I.", "-fno-strict-aliasing", "-fvisibility=hidden", "-shared"]
        libraries = ["-lm", *["-ldl"] * platform.endswith("linux")]
        compiler.run([*options, _SOURCE, "-o", path.name, *libraries], scratch)
        files[path.as_posix()] = (scratch / path.name).read_bytes()
    text = description(program, system.name, identifier, about, token, fmi)
    return {**files, "modelDescription.xml": text}
