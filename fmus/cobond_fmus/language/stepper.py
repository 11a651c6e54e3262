"""Models that are a user's own step code, in place of equations."""

from __future__ import annotations

import ast
import inspect
import modulefinder
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from cobond_fmus.errors import ModelError
from cobond_fmus.language.component import Component, contents_of
from cobond_fmus.language.declarations import Discrete, Input, Output, Parameter, Quantity
from cobond_fmus.language.stepper_base import STAND_INS, StepperBase

if TYPE_CHECKING:
    from cobond_fmus.language.model import Model, Variable


class Stepper(StepperBase, Component, partial=True):
    """A model that advances itself: declare its variables, and write `step`.

    In the methods, each declared variable is a float attribute of `self`. Any other attribute is
    private state, which is saved and restored with `copy.deepcopy`.
    """

    files: ClassVar[Sequence[str]] = ()
    """Data files to pack into the FMU, by their paths from the class's own file."""
    _file: ClassVar[str | None] = None
    _origin: ClassVar[tuple[str, int, dict[str, Any]]]
    """The file and line of the class statement, and the names that it saw."""

    def __new__(cls, *arguments: Any, **values: Any) -> Self:
        """Step code is an ordinary object, and never a part of another component."""
        return object.__new__(cls)

    def __init_subclass__(cls, partial: bool = False) -> None:
        contents = contents_of(cls)
        frame = sys._getframe(1)
        cls._file = frame.f_globals.get("__file__")
        scope = frame.f_globals
        if frame.f_locals is not scope:
            scope = {**scope, **frame.f_locals}
        cls._origin = (frame.f_code.co_filename, frame.f_lineno, scope)
        for name, variable in contents.variables.items():
            if getattr(variable, "length", None) is not None:
                raise ModelError(
                    f"{variable.place}: {cls.__name__} is step code, so {name} cannot be an array. "
                    "Declare a variable for each element."
                )
            if getattr(variable, "formula", None) is not None:
                raise ModelError(
                    f"{variable.place}: {cls.__name__} is step code, so {name} cannot be computed "
                    "from parameters here. Give it a number, and compute it in start."
                )
            if type(variable) not in (Parameter, Input, Output, Discrete):
                raise ModelError(
                    f"{variable.place}: {cls.__name__} is step code, which cannot have {name}. "
                    "Declare only Parameter, Input, Output and Discrete."
                )
            if name in ("step", "start", "input_at", "files"):
                raise ModelError(f"{cls.__name__}: the name {name} is reserved. Choose another.")
        if contents.requires:
            raise ModelError(
                f"{cls.__name__} is step code, which cannot have `requires`. "
                "Check the parameters in start, and raise an exception there."
            )
        if contents.equations or contents.events or contents.ledger or contents.parts:
            raise ModelError(
                f"{cls.__name__} is step code, so its equations, events, parts or energy would "
                "have no effect. Remove them, or derive it from Component."
            )


def step_model(stepper: type[Stepper]) -> Model:
    """A Model with its variables and files. No output is declared to depend on an input."""
    from cobond_fmus.language.model import TIME, Assignment, Model
    from cobond_fmus.language.symbolic.collection import given_variable

    if stepper.step is StepperBase.step:
        raise ModelError(f"{stepper.__name__} has no step. Define step(self, time, step_size).")
    contents = contents_of(stepper)

    def given(kind: type[Quantity]) -> tuple[Variable, ...]:
        return tuple(map(given_variable, contents.of_kind(kind)))

    parameters = given(Parameter)
    outputs = tuple(output.calculated() for output in given(Output))
    follows = sum((parameter.symbol for parameter in parameters), TIME)
    return Model(
        name=stepper.__name__,
        description=inspect.cleandoc(stepper.__doc__ or ""),
        parameters=parameters,
        inputs=given(Input),
        states=(),
        derivatives=(),
        outputs=outputs,
        blocks=tuple(Assignment(output.symbol, follows) for output in outputs),
        discretes=given(Discrete),
        code=packed_files(stepper),
    )


def packed_files(stepper: type[Stepper]) -> tuple[tuple[str, bytes], ...]:
    """The class's file first, then the neighbours that it imports, and its data."""
    if stepper._file is None or stepper.__qualname__ != stepper.__name__:
        raise ModelError(
            f"{stepper.__name__} cannot go into an FMU. Define it at the top level of a file."
        )
    main = Path(stepper._file).absolute()
    finder = modulefinder.ModuleFinder([str(main.parent)])
    if isinstance(stepper.files, str):
        raise ModelError(f'{main}: `files` is a list. Write files = ["{stepper.files}"].')
    try:
        finder.run_script(str(main))
        imported = sorted(Path(f) for m in finder.modules.values() if (f := vars(m)["__file__"]))
        paths = [main, *imported, *(main.parent / name for name in stepper.files)]
        for path in paths:
            if ".." in path.parts[len(main.parent.parts) :] or not path.is_relative_to(main.parent):
                raise ModelError(f"{main}: {path} lies outside its folder. Move it there.")
        files = {path.relative_to(main.parent).as_posix(): path.read_bytes() for path in paths}
    except OSError as error:
        raise ModelError(f"{error.filename} cannot be read: {error.strerror}.") from None
    for path in imported:
        if path.suffix == ".py":
            _check_imports(path)
    return tuple(files.items())


def _check_imports(path: Path) -> None:
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.module == "cobond_fmus":
            for alias in node.names:
                if alias.name not in STAND_INS:
                    raise ModelError(
                        f"{path}:{node.lineno}: step code runs without cobond, so it cannot import "
                        f"{alias.name}, only {', '.join(STAND_INS)}. Keep equation models in "
                        "another file, and take functions from math."
                    )
