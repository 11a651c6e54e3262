"""Each contender, set up as its own documentation would have it.

Setting up is never timed. A tool's library is imported only in the process that runs it.
"""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from bench.ring import HERE, INPUTS, OUTPUTS, STEP, Ring

if TYPE_CHECKING:
    from cobond import Result


class Tool(Protocol):
    def prepare(self, steps: int) -> None: ...
    def advance(self, steps: int) -> None: ...
    def read(self, names: Sequence[str]) -> list[float]: ...


class Resumable:
    """Goes on from where it stopped."""

    def prepare(self, steps: int) -> None:
        pass


def _fmpy_instances(fmu: Path, starts: Mapping[str, float | None], folder: Path) -> list[Any]:
    from fmpy import extract, read_model_description
    from fmpy.fmi2 import FMU2Slave

    description, unpacked = read_model_description(fmu), extract(fmu, folder / "unpacked")
    instances = []
    for name, start in starts.items():
        instance = FMU2Slave(
            guid=description.guid,
            unzipDirectory=str(unpacked),
            modelIdentifier=description.coSimulation.modelIdentifier,
            instanceName=name,
        )
        instance.instantiate()
        if start is not None:
            instance.setReal(OUTPUTS[:1], [start])
        instance.setupExperiment(startTime=0.0)
        instance.enterInitializationMode()
        instance.exitInitializationMode()
        instances.append(instance)
    return instances


class FmpyLoop(Resumable):
    def __init__(self, folder: Path, ring: Ring) -> None:
        self.ring, self.done = ring, 0
        self.nodes = _fmpy_instances(ring.fmu, ring.starts, folder)
        self.values = [node.getReal(OUTPUTS) for node in self.nodes]

    def advance(self, steps: int) -> None:
        nodes, values = self.nodes, self.values
        for k in range(self.done, self.done + steps):
            for i, node in enumerate(nodes):
                node.setReal(INPUTS, values[i - 1])
                node.doStep(k * STEP, STEP)
            values = [node.getReal(OUTPUTS) for node in nodes]
        self.values, self.done = values, self.done + steps

    def read(self, names: Sequence[str]) -> list[float]:
        found = dict(zip(self.ring.outputs, np.ravel(self.values).tolist(), strict=True))
        return [found[name] for name in names]


class BareLoop(FmpyLoop):
    def __init__(self, folder: Path, ring: Ring) -> None:
        from cobond_fmus.export.compiler import cached_library

        super().__init__(folder, ring)
        self.library = ctypes.CDLL(str(cached_library("bare_loop", [HERE / "bare_loop.c"])))
        self.handles = (ctypes.c_void_p * ring.size)(*(node.component for node in self.nodes))
        self.outputs = (ctypes.c_double * (2 * ring.size))(*np.ravel(self.values))

    def advance(self, steps: int) -> None:
        dll = self.nodes[0].dll
        calls = (dll.fmi2SetReal, dll.fmi2DoStep, dll.fmi2GetReal)
        span = (ctypes.c_long(self.done), ctypes.c_long(steps), ctypes.c_double(STEP))
        if self.library.step_ring(*calls, self.handles, self.ring.size, self.outputs, *span):
            raise RuntimeError("an FMU failed")
        self.done += steps

    def read(self, names: Sequence[str]) -> list[float]:
        self.values = list(self.outputs)
        return super().read(names)


Wire = tuple[Sequence[str], Sequence[str]]
"""Outputs of one FMU, and the inputs of another that they feed."""


class Container(Resumable):
    """FMPy's container. One call steps the whole run, in compiled code.

    Its parallel mode aborts with "not yet implemented" in FMPy 0.3.32.
    """

    def __init__(
        self,
        folder: Path,
        fmus: Mapping[str, Path],
        wires: Sequence[Wire],
        shown: Mapping[str, float | None],
        step: float,
    ) -> None:
        """`shown` has the variables that can be read, with their start values."""
        from fmpy import model_description as md
        from fmpy.container_fmu import config
        from fmpy.container_fmu.cli import create_container_fmu

        described = {path: md.read_model_description(path) for path in set(fmus.values())}
        parts = {name: config.Component(name, path, described[path]) for name, path in fmus.items()}

        def find(*names: str) -> tuple[Any, list[Any]]:
            part = parts[names[0].partition(".")[0]]
            own = {f"{part.name}.{v.name}": v for v in part.modelDescription.modelVariables}
            for name in names:
                own[name].type = "Float64"  # Its connections know only FMI 3's names.
            return part, [own[name] for name in names]

        self.shown, mapping = {}, {}
        for name, start in shown.items():
            variable = md.ModelVariable(name, type="Real", causality="local")
            if start is not None:
                variable.start, variable.initial = repr(start), "exact"
            part, (inner,) = find(name)
            self.shown[name], mapping[variable] = variable, [(part, inner)]
        whole = md.ModelDescription(
            fmiVersion="2.0",
            modelName="whole",
            instantiationToken="{whole}",
            coSimulation=md.CoSimulation(fixedInternalStepSize=step),
            modelVariables=[
                md.ModelVariable("time", type="Real", causality="independent"),
                *mapping,
            ],
        )
        connections = [config.Connection(*find(*ys), *find(*us)) for ys, us in wires]
        (folder / "packing").mkdir()
        create_container_fmu(
            config.Configuration(False, whole, list(parts.values()), connections, mapping),
            folder / "packing",
            folder / "whole.fmu",
        )
        (self.fmu,) = _fmpy_instances(folder / "whole.fmu", {"whole": None}, folder)
        self.step, self.done = step, 0

    def advance(self, steps: int) -> None:
        self.fmu.doStep(self.done * self.step, steps * self.step)
        self.done += steps

    def read(self, names: Sequence[str]) -> list[float]:
        return list(self.fmu.getReal([self.shown[name].valueReference for name in names]))


def ring_container(folder: Path, ring: Ring) -> Container:
    """Each pair of wires is one connection, which halves the calls."""
    pairs = zip(ring.wires[::2], ring.wires[1::2], strict=True)
    wires = [((y1, y2), (u1, u2)) for (y1, u1), (y2, u2) in pairs]
    shown = dict.fromkeys(ring.outputs) | {f"{n}.y1": start for n, start in ring.starts.items()}
    return Container(folder, dict.fromkeys(ring.names, ring.fmu), wires, shown, STEP)


class Ecos(Resumable):
    def __init__(
        self, folder: Path, system: Ring | Path, step: float = STEP, csv: bool = False
    ) -> None:
        from ecospy import EcosLib, EcosSimulation, EcosSimulationStructure

        EcosLib.set_log_level("off")
        if isinstance(system, Path):
            self.simulation = EcosSimulation(step, ssp_path=str(system))
        else:
            self.structure = EcosSimulationStructure()
            for name in system.names:
                self.structure.add_model(name, system.fmu)
            for wire in system.wires:
                self.structure.make_real_connection(*map(self._spelt, wire))
            starts = {f"{name}::y1": start for name, start in system.starts.items()}
            self.structure.add_parameter_set("starts", starts)
            self.simulation = EcosSimulation(step, structure=self.structure)
            if csv:
                columns = [self._spelt(name) for name in system.outputs]
                self.simulation.add_csv_writer(str(folder / "result.csv"), identifiers=columns)
        if not self.simulation.init(parameter_set=None if isinstance(system, Path) else "starts"):
            raise RuntimeError(EcosLib.get_last_error())

    @staticmethod
    def _spelt(name: str) -> str:
        return name.replace(".", "::", 1)

    def advance(self, steps: int) -> None:
        self.simulation.step(steps)

    def read(self, names: Sequence[str]) -> list[float]:
        return [self.simulation.get_real(self._spelt(name)) for name in names]


class Libcosim(Resumable):
    def __init__(self, folder: Path, system: Ring | Path, step: float = STEP) -> None:
        from libcosimpy.CosimExecution import CosimExecution
        from libcosimpy.CosimLogging import CosimLogLevel, log_output_level
        from libcosimpy.CosimSlave import CosimLocalSlave

        log_output_level(CosimLogLevel.FATAL)
        self.observer: Any = None
        if isinstance(system, Path):
            self.execution = CosimExecution.from_ssp_file(str(system), round(step * 1e9))
            return
        self.execution = CosimExecution.from_step_size(round(step * 1e9))
        self.slaves = [CosimLocalSlave(str(system.fmu), name) for name in system.names]
        indices = [self.execution.add_local_slave(slave) for slave in self.slaves]
        for index, start in zip(indices, system.starts.values(), strict=True):
            self.execution.real_initial_value(index, OUTPUTS[0], start)
        for i, (y, u) in itertools.product(range(system.size), zip(OUTPUTS, INPUTS, strict=True)):
            self.execution.connect_real_variables(indices[i - 1], y, indices[i], u)

    def watch(self) -> None:
        """An observer costs time at every step, so only the runs that are read get one."""
        from libcosimpy.CosimObserver import CosimObserver

        self.observer = CosimObserver.create_last_value()
        self.execution.add_observer(self.observer)
        self.places = {
            f"{slave.name.decode()}.{variable.name.decode()}": (slave.index, [variable.reference])
            for slave in self.execution.slave_infos()
            for variable in self.execution.slave_variables(slave.index)
        }

    def advance(self, steps: int) -> None:
        if not self.execution.step(steps):
            raise RuntimeError("a step failed")

    def read(self, names: Sequence[str]) -> list[float]:
        return [self.observer.last_real_values(*self.places[name])[0] for name in names]


class Cobond:
    """`cobond.run`, cut in two so that loading is not timed. Each advance is a new, whole run."""

    def __init__(self, folder: Path, ring: Ring, csv: bool = False, **master: Any) -> None:
        from cobond.api.running import prepare

        self.job = prepare(ring.scenario(1, **master), {})
        self.out = folder / "out" if csv else None
        self.result: Result | None = None

    def prepare(self, steps: int) -> None:
        from cobond.coupling.master import Master
        from cobond.results.recorder import Recorder

        if self.out:
            shutil.rmtree(self.out, ignore_errors=True)
        system, stop = self.job.system, steps * STEP
        interval = STEP if self.out else stop
        system = replace(
            system, settings=replace(system.settings, stop_time=stop, output_interval=interval)
        )
        self.result, self.system = None, system
        self.stack = contextlib.ExitStack()
        self.files = Recorder(self.job.scenario, system, self.out)
        self.master = self.stack.enter_context(Master(system, self.files.add))

    def advance(self, steps: int) -> None:
        with self.files:
            with self.stack:
                self.master.advance(steps * STEP)
            rows = self.files.end_pass().rows
            self.files.keep_pass()
            self.result = self.files.result(self.system, rows, self.master.outcome)
            self.files.publish(self.result)

    def read(self, names: Sequence[str]) -> list[float]:
        assert self.result is not None
        return [float(self.result[name][-1]) for name in names]
