"""Driving a Python FMU through FMPy alone, by its variables' names."""

import ctypes

import fmpy
from fmpy import fmi2, fmi3
from fmpy.logging import addLoggerProxy


class Driver:
    def __init__(self, folder, values=(), start=0.0):
        description = fmpy.read_model_description(folder, validate=False)
        self.references = {v.name: v.valueReference for v in description.modelVariables}
        self.is_three = description.fmiVersion == "3.0"
        self.time, self.log = start, []
        self.fmu = (fmi3.FMU3Slave if self.is_three else fmi2.FMU2Slave)(
            guid=description.guid,
            modelIdentifier=description.coSimulation.modelIdentifier,
            unzipDirectory=str(folder),
            instanceName="test",
        )
        if self.is_three:
            self.fmu.instantiate(logMessage=self._hear)
        else:
            self._logger = fmi2.fmi2CallbackLoggerTYPE(self._hear)
            self._callbacks = fmi2.fmi2CallbackFunctions(logger=self._logger)
            addLoggerProxy(ctypes.byref(self._callbacks))
            self.fmu.instantiate(callbacks=self._callbacks, loggingOn=True)
            self.fmu.setupExperiment(startTime=start)
        self.set(dict(values))
        self.fmu.enterInitializationMode()
        self.fmu.exitInitializationMode()

    def _hear(self, *arguments):
        self.log.append(arguments[-1].decode())

    def set(self, values):
        setter = self.fmu.setFloat64 if self.is_three else self.fmu.setReal
        setter([self.references[name] for name in values], list(values.values()))

    def __getitem__(self, name):
        getter = self.fmu.getFloat64 if self.is_three else self.fmu.getReal
        return getter([self.references[name]])[0]

    def step(self, size):
        self.fmu.doStep(self.time, size)
        self.time += size

    def call(self, name, *arguments):
        """`name` as FMI 3 spells it."""
        return getattr(
            self.fmu,
            name if self.is_three else name.replace("UState", "Ustate").replace("dese", "deSe"),
        )(*arguments)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.fmu.freeInstance()
