"""A user's own step code as an FMU sees it. It needs neither NumPy nor SciPy."""

from __future__ import annotations

import builtins
import copy
import importlib.machinery
import importlib.util
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from cobond_fmus.language.stepper_base import STAND_INS, StepperBase
from cobond_fmus.solvers import Failure


def load_class(folder: Path, file: str, name: str) -> Any:
    """Import the user's files as a package of their own, so that no other FMU's can stand in."""
    package = f"{__package__}_{abs(hash(folder))}"
    main = f"{package}.{Path(file).stem.replace('.', '_')}"
    if main in sys.modules:
        return getattr(sys.modules[main], name)
    stand_in = ModuleType("cobond_fmus")
    vars(stand_in).update(STAND_INS)
    own = {
        path.stem
        for path in folder.iterdir()
        if path.suffix == ".py" or (path / "__init__.py").exists()
    }

    def find(module: str, scope: Any = None, _: Any = None, names: Any = (), level: int = 0) -> Any:
        if level == 0 and module == "cobond_fmus":
            return stand_in
        if level == 0 and module.partition(".")[0] in own:
            return __import__(module, {"__package__": package}, None, names, 1)
        return __import__(module, scope, None, names, level)

    class Loader(importlib.machinery.SourceFileLoader):
        def exec_module(self, module: ModuleType) -> None:
            vars(module)["__builtins__"] = {**vars(builtins), "__import__": find}
            super().exec_module(module)

    for place in map(str, (folder, *(path for path in folder.rglob("*") if path.is_dir()))):
        sys.path_importer_cache[place] = importlib.machinery.FileFinder(place, (Loader, [".py"]))
    sys.modules[package] = ModuleType(package)
    sys.modules[package].__path__ = [str(folder)]
    loader = Loader(main, str(folder / file))
    spec = importlib.machinery.ModuleSpec(main, loader, origin=loader.path)
    spec.has_location = True
    sys.modules[main] = module = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[main]
        raise
    return getattr(module, name)


class StepCode:
    """A `Behaviour`."""

    fault = None

    def __init__(self, stepper: type[StepperBase], metadata: Mapping[str, Any]) -> None:
        self._class = stepper
        self._roles: Sequence[tuple[str, int]] = metadata["roles"]
        self._names = [name for name, *_ in metadata["limits"]]
        named = zip(self._names, self._roles, strict=True)
        self._inputs = [name for name, (role, _) in named if role == "input"]
        self._slopes = [0.0] * (3 * len(self._inputs))
        self._others = {"time": 0.0, "start_time": 0.0, "tolerance": metadata["tolerance"]}
        self._given: dict[str, float] = {}
        self._object: StepperBase | None = None
        self._running = False

    def set_up(self, start_time: float | None, tolerance: float | None) -> None:
        if start_time is not None:
            self._others |= {"time": start_time, "start_time": start_time}
            self._object = None
        if tolerance is not None:
            self._others["tolerance"] = tolerance

    def set(self, reference: int, value: float) -> None:
        role, index = self._roles[reference]
        if role == "slope":
            self._slopes[index] = value
        elif self._running:
            setattr(self._object, self._names[reference], value)
        else:
            self._given[self._names[reference]] = value
            self._object = None

    def _started(self) -> StepperBase:
        """Until the run begins, each new value makes a new object, so `start` sees a clean one."""
        if self._object is None:
            fresh = self._class()
            vars(fresh).update(self._given)
            fresh.start(self._others["time"])
            self._object = fresh
        return self._object

    def values(self) -> list[float]:
        stepper, values = self._started(), []
        for name, (role, index) in zip(self._names, self._roles, strict=True):
            if role == "slope" or role in self._others:
                values.append(self._slopes[index] if role == "slope" else self._others[role])
                continue
            try:
                values.append(float(getattr(stepper, name)))
            except (TypeError, ValueError):
                raise Failure(
                    f"{name} is {getattr(stepper, name)!r}. Set it to a number."
                ) from None
        return values

    def begin(self) -> None:
        self._started()
        self._running = True

    def step(self, time: float, size: float) -> None:
        stepper = self._started()
        stepper._curves = {
            name: (time, getattr(stepper, name), *self._slopes[3 * n : 3 * n + 3])
            for n, name in enumerate(self._inputs)
        }
        self._slopes = [0.0] * len(self._slopes)
        stepper.step(time, size)
        for name in self._inputs:
            setattr(stepper, name, stepper.input_at(name, time + size))
        self._others["time"] = time + size

    def save(self) -> Any:
        return self._copied((self._object, self._slopes, self._others, self._given, self._running))

    def restore(self, saved: Any) -> None:
        self._object, self._slopes, self._others, self._given, self._running = self._copied(saved)

    def _copied(self, state: Any) -> Any:
        try:
            return copy.deepcopy(state)
        except TypeError as error:
            raise Failure(
                f"The state of {self._class.__name__} cannot be saved: {error}. Keep open files "
                "and the like outside self, or define __deepcopy__."
            ) from None
