"""Drives a native FMU by its variables' names, through FMPy, and keeps what it logs."""

import atexit
import ctypes
import functools
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import fmpy
import pytest
from fmpy import fmi2, fmi3
from fmpy.fmi1 import FMICallException

from cobond_fmus.export import build
from cobond_fmus.export.compiler import find_compiler
from cobond_fmus.language import model_of
from support.optional import need


@functools.cache
def built(component, fmi=3, backend="native"):
    """The FMU of a class or a Model, with its unpacked folder beside it."""
    need(find_compiler(), "there is no C compiler")
    folder = Path(tempfile.mkdtemp(prefix="cobond-test-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    model = model_of(component) if isinstance(component, type) else component
    fmu = build(model, folder, backend, fmi)
    fmpy.extract(fmu, fmu.with_suffix(""))
    return fmu


class Instance:
    """`curves` gives inputs as functions of time, by FMI 3's intermediate update."""

    def __init__(self, component, fmi=3, *, event_mode=False, early_return=None, curves=None):
        folder = built(component, fmi).with_suffix("")
        description = fmpy.read_model_description(folder, validate=False)
        self.references = {v.name: v.valueReference for v in description.modelVariables}
        self.fmi, self.time, self.log, self.asked = fmi, 0.0, [], []
        self.curves = curves or {}
        self.fmu = (fmi3.FMU3Slave if fmi == 3 else fmi2.FMU2Slave)(
            guid=description.guid,
            unzipDirectory=str(folder),
            modelIdentifier=description.coSimulation.modelIdentifier,
        )
        if fmi == 2:
            self.callbacks = fmi2.fmi2CallbackFunctions()
            self.callbacks.logger = fmi2.fmi2CallbackLoggerTYPE(self._record)
            self.fmu.instantiate(callbacks=self.callbacks, loggingOn=True)
            return
        self.callbacks = (
            fmi3.fmi3LogMessageCallback(self._record),
            fmi3.fmi3IntermediateUpdateCallback(self._update),
        )
        listed = [self.references[name] for name in self.curves]
        self.fmu.component = self.fmu.fmi3InstantiateCoSimulation(
            *(b"test", description.guid.encode(), None, False, True, event_mode),
            event_mode if early_return is None else early_return,
            *((ctypes.c_uint32 * len(listed))(*listed), len(listed), None, *self.callbacks),
        )

    def __del__(self):
        if getattr(self, "fmu", None) and self.fmu.component:
            self.fmu.freeInstance()

    def _record(self, *arguments):
        self.log.append(arguments[-1].decode(errors="replace"))

    def _update(self, _, time, *flags):
        self.asked.append(time)
        self.set({name: curve(time) for name, curve in self.curves.items()})

    def start(self, values=(), *, tolerance=None, time=0.0, stop=None):
        self.set(values)
        self.time = time
        experiment = {"tolerance": tolerance, "startTime": time, "stopTime": stop}
        if self.fmi == 2:
            self.fmu.setupExperiment(**experiment)
        self.fmu.enterInitializationMode(**(experiment if self.fmi == 3 else {}))
        self.fmu.exitInitializationMode()
        return self

    def set(self, values):
        values = dict(values)
        setter = self.fmu.setFloat64 if self.fmi == 3 else self.fmu.setReal
        setter([self.references[name] for name in values], list(values.values()))

    def __getitem__(self, name):
        getter = self.fmu.getFloat64 if self.fmi == 3 else self.fmu.getReal
        return getter([self.references[name]])[0]

    def step(self, until):
        """Returns whether an event needs handling."""
        result = self.fmu.doStep(self.time, until - self.time)
        event, _, early, reached = result if self.fmi == 3 else (False,) * 4
        self.time = reached if early else until
        return event

    def handle_event(self, *, enter=True):
        """Returns the time of the next time event."""
        if enter:
            self.fmu.enterEventMode()
        *_, defined, next_time = self.fmu.updateDiscreteStates()
        self.fmu.enterStepMode()
        return next_time if defined else None

    def trace(self, times, *names):
        rows = []
        for time in times:
            self.step(time)
            rows.append([self[name] for name in names])
        return rows

    @contextmanager
    def refuses(self, *words):
        self.log.clear()
        with pytest.raises(FMICallException) as raised:
            yield
        assert raised.value.status == 3
        for word in words:
            assert word in self.log[-1], self.log[-1]
