"""From a file or a folder to a Description."""

from __future__ import annotations

import functools
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cobond.errors import InputError
from cobond.importer.archive import files_of, parse_xml, unpack
from cobond.importer.description import (
    Description,
    Experiment,
    Extensions,
    Interface,
    Meter,
    Requirement,
    Variable,
)
from cobond.importer.ports import read_ports, read_transceivers
from cobond.importer.times import seconds_in
from cobond.importer.variables import (
    derivatives,
    float_dependencies,
    is_true,
    left_out,
    number,
    read_variables,
)
from cobond_fmus.export.store import cached, stamp
from cobond_fmus.starts import Level

_MAX_VALIDATED_VARIABLES = 2000
"""FMPy's validation takes a time that grows with the square of the number of variables."""


def open_fmu(path: Path) -> Description:
    """Describe an FMU, zipped or unpacked. None of its code runs."""
    path = path.absolute()
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path}: there is no such FMU. Check the path.")
    digest = _digest(path)
    if path.is_dir():
        return _read(path, path, digest)
    return _read_once(path, cached("unpacked", digest, lambda to: unpack(path, to)), digest)


def _read(path: Path, folder: Path, digest: str) -> Description:
    if not (folder / "modelDescription.xml").is_file():
        raise InputError(
            f"{path}: has no modelDescription.xml at its top, so it is no FMU. "
            "If it was zipped by hand, zip the folder's contents, not the folder."
        )
    root = parse_xml(folder / "modelDescription.xml", f"{path}: modelDescription.xml")
    if (build := folder / "sources" / "buildDescription.xml").is_file():
        parse_xml(build, f"{path}: {build.name}")  # FMPy reads it too, and without limits.
    try:
        return _describe(root, path, folder, digest)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"{path}: modelDescription.xml has a missing or malformed attribute ({error}). "
            "`fmpy validate` shows where; export the FMU again."
        ) from None


_read_once = functools.lru_cache(maxsize=64)(_read)
"""Only archives are cached: a folder may link to files that its hash does not cover."""


def _digest(path: Path) -> str:
    try:
        if path.is_dir():
            return _hash(files_of(path))
        # On a network file system, only opening a file brings its status up to date.
        with path.open("rb", buffering=0) as stream:
            unchanged = stamp(os.fstat(stream.fileno()))
        return _hash_once(path, unchanged) if unchanged else _hash({"": path})
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error}). Check its permissions.") from None


def _hash(files: Mapping[str, Path]) -> str:
    digest = hashlib.sha256()
    for name, file in files.items():
        digest.update(os.fsencode(name))
        with file.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()


@functools.lru_cache(maxsize=256)
def _hash_once(archive: Path, unchanged: tuple[int, ...]) -> str:
    return _hash({"": archive})


def _describe(root: Any, origin: Path, folder: Path, digest: str) -> Description:
    version = root.get("fmiVersion", "")
    if version[:2] not in ("1.", "2.", "3."):
        raise InputError(
            f"{origin}: is for FMI {version!r}, and cobond reads FMI 1, 2 and 3. "
            "Export it for one of those."
        )
    fmi = int(version[0])
    co_simulation, model_exchange = _interfaces(root, fmi)
    scheduled = root.find("ScheduledExecution")
    if co_simulation is None and model_exchange is None and scheduled is None:
        raise InputError(
            f"{origin}: offers no interface. Export it for co-simulation or model exchange."
        )
    ours = root.find("Annotations/Annotation[@type='org.cobond']/Cobond")
    if ours is None:
        ours = root.find("VendorAnnotations/Tool[@name='org.cobond']/Cobond")
    limits = [] if ours is None else ours.findall("Limit")
    variables = read_variables(
        root, fmi, {e.get("variable"): float(e.get("above")) for e in limits}, ours is None
    )
    if co_simulation and any(variable.clock for variable in variables.values()):
        co_simulation = co_simulation._replace(event_mode=True)
    default = root.find("DefaultExperiment")
    keys = ("startTime", "stopTime", "tolerance", "stepSize")
    validate = ours is None and len(variables) <= _MAX_VALIDATED_VARIABLES
    omitted = left_out(root)
    time = next((v for v in variables.values() if v.causality == "independent"), None)
    seconds = seconds_in(time.unit if time else None)
    experiment = Experiment(*(() if default is None else (number(default.get(k)) for k in keys)))
    if (unit := seconds or 1.0) != 1:
        start, stop, _, step = (each and each * unit for each in experiment)
        experiment = Experiment(start, stop, experiment.tolerance, step)
        if co_simulation and co_simulation.internal_step:
            co_simulation = co_simulation._replace(internal_step=co_simulation.internal_step * unit)
        # They would give a Jacobian in the FMU's own unit.
        model_exchange = model_exchange and model_exchange._replace(directional_derivatives=False)
    return Description(
        origin=origin,
        folder=folder,
        sha256=digest,
        fmi=fmi,
        name=root.get("modelName", origin.stem),
        token=root.get("instantiationToken") or root.get("guid", ""),
        description=root.get("description", ""),
        tool=root.get("generationTool", ""),
        variables=variables,
        ports=read_ports(folder, str(origin), variables),
        co_simulation=co_simulation,
        model_exchange=model_exchange,
        extensions=Extensions() if ours is None else _extensions(ours),
        experiment=experiment,
        is_python=(folder / "resources" / "slavemodule.txt").is_file(),
        findings=(
            *_omissions(omitted),
            *_unknown_time(time, seconds),
            *(_findings(folder, digest) if validate else ()),
        ),
        state_count=int(root.get("numberOfContinuousStates", 0))
        or len(root.findall("ModelStructure/Derivatives/Unknown")),
        indicator_count=int(root.get("numberOfEventIndicators", 0)),
        derivatives=derivatives(root, fmi, variables),
        dependencies=float_dependencies(root, fmi) if model_exchange else {},
        left_out=omitted,
        log_categories=tuple(e.get("name", "") for e in root.iterfind("LogCategories/Category")),
        scheduled_execution=None if scheduled is None else _interface(scheduled.attrib, fmi),
        transceivers=read_transceivers(folder, str(origin)) if fmi == 3 else {},
        time_unit=unit,
    )


def _unknown_time(time: Variable | None, seconds: float | None) -> Iterator[str]:
    if time and time.unit and seconds is None:
        yield (
            f"its independent variable {time.name} is in {time.unit.name}, which is no known unit "
            f"of time. Each second of the run stands for one {time.unit.name}."
        )


def _omissions(omitted: Mapping[str, str]) -> Iterator[str]:
    def listed(names: list[str]) -> str:
        return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")

    if clocked := [f"{name} ({kind})" for name, kind in omitted.items() if "clock" in kind]:
        yield f"cobond neither sets nor records {listed(clocked)}."


def _interfaces(root: Any, fmi: int) -> tuple[Interface | None, Interface | None]:
    if fmi == 1:
        capabilities = root.find("Implementation/*/Capabilities")
        if capabilities is None:
            return None, Interface(root.attrib["modelIdentifier"])
        return _interface({**capabilities.attrib, **root.attrib}, fmi), None
    co_simulation, model_exchange = root.find("CoSimulation"), root.find("ModelExchange")
    return (
        None if co_simulation is None else _interface(co_simulation.attrib, fmi),
        None if model_exchange is None else _interface(model_exchange.attrib, fmi),
    )


def _interface(attributes: Any, fmi: int) -> Interface:
    def flag(*names: str) -> bool:
        return any(is_true(attributes.get(name)) for name in names)

    return Interface(
        identifier=attributes["modelIdentifier"],
        variable_step=flag("canHandleVariableCommunicationStepSize"),
        internal_step=number(attributes.get("fixedInternalStepSize")) or None,
        rollback=flag("canGetAndSetFMUState", "canGetAndSetFMUstate"),
        serialises=flag("canSerializeFMUState", "canSerializeFMUstate"),
        event_mode=flag("hasEventMode"),
        early_return=flag("mightReturnEarlyFromDoStep"),
        intermediate_update=flag("providesIntermediateUpdate"),
        input_derivatives=fmi == 2 and flag("canInterpolateInputs"),
        directional_derivatives=flag(
            "providesDirectionalDerivatives", "providesDirectionalDerivative"
        ),
        once_per_process=flag("canBeInstantiatedOnlyOncePerProcess"),
        evaluates_states=flag("providesEvaluateDiscreteStates"),
    )


def _extensions(element: Any) -> Extensions:
    return Extensions(
        get_after_set=is_true(element.get("getAfterSet")),
        reuses_state=is_true(element.get("reusesState")),
        takes_means=is_true(element.get("takesMeans")),
        slopes={
            e.attrib["input"]: (e.attrib["first"], e.attrib["second"], e.attrib["third"])
            for e in element.iterfind("Slopes")
        },
        tolerance=element.get("tolerance"),
        start_time=element.get("startTime"),
        event_time=element.get("eventTime"),
        next_event_time=element.get("nextEventTime"),
        next_kink_time=element.get("nextKinkTime"),
        meters=tuple(
            Meter(e.attrib["variable"], e.attrib["kind"], e.get("owner", ""))
            for e in element.iterfind("Meter")
        ),
        requirements=tuple(
            Requirement(
                e.attrib["text"],
                e.attrib["formula"],
                tuple(operand.attrib["variable"] for operand in e.iterfind("Operand")),
            )
            for e in element.iterfind("Require")
        ),
        constraints=tuple(
            Level.from_json(e.attrib["json"]) for e in element.iterfind("Constraints")
        ),
        same_units=tuple(
            tuple("*".join(filter(None, (x.get("factor"), x.attrib["variable"]))) for x in e)
            for e in element.iterfind("SameUnit")
        ),
        fixed_ports=tuple(e.attrib["port"] for e in element.iterfind("FixedPort")),
        port_slopes={
            (e.attrib["output"], e.attrib["input"]): float(e.attrib["value"])
            for e in element.iterfind("PortSlope")
        },
    )


def _findings(folder: Path, digest: str) -> tuple[str, ...]:
    def validate(entry: Path) -> None:
        from fmpy import read_model_description

        try:
            read_model_description(folder, validate=True, validate_model_structure=True)
            problems: list[Any] = []
        except Exception as error:  # FMPy raises bare Exceptions too.
            problems = getattr(error, "problems", [error])
        (entry / "findings.json").write_text(json.dumps([str(p) for p in problems]))

    return tuple(json.loads((cached("findings", digest, validate) / "findings.json").read_text()))
