"""The keys of a scenario: their one definition, for checking and for the JSON Schema."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
)

from cobond.errors import InputError
from cobond.messages import shown, suggest

MAX_COMPONENTS = 10_000


def _quantity(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError(f'{shown(value)} is no quantity. Write a number, or text such as "10 ms"')
    return value


def _value(value: Any) -> Any:
    if isinstance(value, list):
        return [_value(item) for item in value]
    if not isinstance(value, bool | int | float | str | bytes):
        raise ValueError(f"{shown(value)} is not a number, text, true, false or a list of them")
    return value


def _name(name: str) -> str:
    if not re.fullmatch(r"[^\W\d][\w-]{0,99}", name):
        raise ValueError("a name starts with a letter, and holds only letters, digits, _ and -")
    return name


def _component_name(name: str) -> str:
    """It may also hold spaces between its words, as the names of OSP's simulators do."""
    _name(re.sub(r"(?<=\S) +(?=\S)", "_", name))
    return name


def _pair(value: Any) -> Any:
    if isinstance(value, list):
        if len(value) != 2:
            raise ValueError('a signal joins one output to one input, as in ["a.y", "b.u"]')
        return {"from": value[0], "to": value[1]}
    return value


def _constant(value: Any) -> Any:
    return value if isinstance(value, dict) else {"value": value}


def _degree(value: Any) -> Any:
    if isinstance(value, bool | float) or value not in ("auto", 0, 1, 2, 3):
        raise ValueError(f'{shown(value)} is no degree. Write "auto", 0, 1, 2 or 3')
    return value


_Plain = bool | float | str | list[Any]
Quantity = Annotated[Any, PlainValidator(_quantity, json_schema_input_type=float | str)]
Value = Annotated[Any, PlainValidator(_value, json_schema_input_type=_Plain)]
Degree = Annotated[Any, PlainValidator(_degree, json_schema_input_type=Literal["auto", 0, 1, 2, 3])]
Name = Annotated[str, AfterValidator(_name)]
ComponentName = Annotated[str, AfterValidator(_component_name)]


def _key(description: str, default: Any = None, **rules: Any) -> Any:
    return Field(default, description=description, **rules)


class _Keys(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, defer_build=True, allow_inf_nan=False
    )


class Experiment(_Keys):
    start_time: Quantity = _key("When the run starts; 0 by default.")
    stop_time: Quantity = _key("When the run ends.")
    start: Literal["values", "steady"] = _key("Begin from the start values, or at rest.", "values")
    default_duration: Quantity = _key("With no stop time, it runs this long and says so.")
    output_interval: Quantity = _key("Time between rows; 1/500 of the run by default.")
    record: list[str] | None = _key("Names or globs; by default every state and output.")
    stop_when: str | None = _key("A condition that ends the run early, such as 'cart.x > 1'.")


class Ecco(_Keys):
    first_step: Quantity = Field(description="The length of the first two steps.")
    min_step: Quantity = Field(description="The least step.")
    max_step: Quantity = Field(description="The greatest step.")
    safety: float = Field(description="The factor on each change of the step.", gt=0, le=1e3)
    min_change: float = Field(description="The least ratio of a step to the last.", gt=0, le=1e3)
    max_change: float = Field(description="The greatest such ratio.", gt=0, le=1e3)
    proportional_gain: float = Field(description="Of the PI controller.", ge=-1, le=1)
    integral_gain: float = Field(description="Of the PI controller.", ge=-1, le=1)
    relative_tolerance: float = Field(description="Of a step's residual energy.", ge=0, le=1e9)
    absolute_tolerance: float = Field(description="Of the same, in J.", ge=0, le=1e99)


class Master(_Keys):
    tolerance: Quantity = _key("The relative error allowed over the run; 1e-4 by default.")
    step: Quantity = _key("A fixed communication step, in place of a tolerance.")
    global_error: Literal["control", "estimate", "off"] | None = _key(
        "Rerun until the tolerance is met (the default with one), once to estimate, or never."
    )
    plain: bool = _key("With a step: one DoStep an FMU a step, on held inputs, and no more.", False)
    min_step: Quantity = _key("The least step that step control may take.")
    max_step: Quantity = _key("The greatest step that step control may take.")
    scheme: Literal["auto", "jacobi", "gauss-seidel", "implicit"] = _key(
        "The coupling scheme.", "auto"
    )
    degree: Degree = _key("The inputs' polynomial degree over a step: 0 (held) to 3.", "auto")
    control: Literal["prediction", "ecco"] = _key("What sets the step size.", "prediction")
    ecco: Ecco | None = _key("OSP's step control, in place of a tolerance or a step.")
    threads: int | None = _key("Threads that step FMUs; by default as many as help.", ge=1, le=1024)
    fmu_log: bool = _key("Turn on the FMUs' debug logging, and print it.", False)


class Port(_Keys):
    domain: Literal["Electrical", "Translational", "Rotational", "Hydraulic", "Thermal"]
    effort: str = Field(description="The FMU's variable for u, F, tau, p or T.")
    flow: str = Field(description="The FMU's variable for i, v, w, Qv or Phi.")
    positive: Literal["inward", "outward"] = _key("The sense of the summed quantity.", "inward")


class Component(_Keys):
    model: str | None = _key("A library class, or 'my_models.py:Class'.")
    fmu: str | None = _key("An FMU, zipped or unpacked, in place of a model.")
    parameters: dict[str, Value] = _key("Values of parameters.", {})
    start: dict[str, Value] = _key("Start values of states and inputs.", {})
    step: Quantity = _key("Its own communication step.")
    takes: dict[str, str] = _key("The quantity that each port is to take, if it can.", {})
    ports: dict[Name, Port] = _key("Ports declared on an FMU that has none.", {})
    interface: Literal["co-simulation", "model-exchange", "scheduled-execution"] | None = _key(
        "The FMI interface."
    )
    get_after_set: bool = _key("The FMU's outputs follow its inputs between steps.", False)
    process: bool | None = _key("The FMU has a process of its own; by default if it needs one.")


class Signal(_Keys):
    source: str = Field(alias="from", description="An output.")
    to: str = Field(description="An input.")
    gain: Quantity = _key("A factor, applied after the conversion of units.")
    offset: Quantity = _key("Added last, in the input's unit.")
    add: bool = _key("Add it to the earlier signals into this input.", False)
    map: dict[str, Value] = _key("Whole numbers or items of the output, and what each becomes.", {})


class Connections(_Keys):
    bonds: list[list[str]] = _key("Lists of ports that exchange power.", [])
    circuit: dict[str, Annotated[list[str | int], Field(min_length=2, max_length=2)]] = _key(
        "The plus and the minus node of each electrical port. '0' is ground.", {}
    )
    signals: list[
        Annotated[Signal, BeforeValidator(_pair, json_schema_input_type=Signal | list[str])]
    ] = _key("Outputs that feed inputs.", [])


class Input(_Keys):
    value: Value = _key("A constant.")
    formula: str | None = _key("An expression of the time t.")
    table: str | None = _key("A text, .xlsx, .mat or Parquet file.")
    column: str | int | None = _key("The table's column of values: its name, or number from 1.")
    time: str | int | None = _key("The table's column of times: its name, or number from 1.")
    interpolation: Literal["linear", "hold"] | None = _key("How to read between rows.")
    repeat: bool | None = _key("Start the table again at its end.")
    from_first_row: bool | None = _key("Shift the table's times to begin at the run's start.")
    unit: str | None = _key("The unit of the formula, or of a column that names none.")
    time_unit: str | None = _key("The unit of a time column that names none; s by default.")
    decimal: Literal[".", ","] | None = _key("The table's decimal mark, where it is ambiguous.")
    dates: Literal["day-first", "month-first", "year-first"] | None = _key(
        "The order in ambiguous dates."
    )
    repeated_times: Literal["jumps", "spread"] | None = _key("What rows that share a time mean.")
    sheet: str | None = _key("The sheet of a workbook, or the table in a Modelica or .mat file.")
    gain: Quantity = _key("A factor on the table's values, after the conversion of units.")
    offset: Quantity = _key("Added to the table's values last, in the input's unit.")
    ticks: list[Quantity] | None = _key("The times at which a triggered clock ticks.")
    interval: Quantity = _key("The time between a clock's ticks.")
    shift: Quantity = _key("The time from the run's start to the clock's first tick.")


class At(_Keys):
    time: Quantity = Field(description="When it happens.")
    set: dict[str, Value] = _key("New values of tunable parameters and of inputs.", {})
    bias: dict[str, Value] = _key("What is added to their connection or first value.", {})
    release: list[str] = _key("Those that go back to their connection or first value.", [])


class Check(_Keys):
    signal: str = Field(description="The variable to check.")
    min: Quantity = _key("It never falls below this.")
    max: Quantity = _key("It never rises above this.")
    value: Quantity = _key("Its value at the end, or at the time 'at'.")
    tolerance: Quantity = _key("How far it may lie from 'value', in the signal's unit.")
    at: Quantity = _key("The time at which the check holds.")
    max_error: Quantity = _key("Its greatest error against the reference.")


class Baseline(_Keys):
    tolerance: Quantity = _key("The error allowed against the baseline.")
    time_tolerance: Quantity = _key("How far a curve may shift in time.", 0.0)


class Document(_Keys):
    """A cobond scenario."""

    model_config = ConfigDict(title="cobond scenario")

    format: Literal[1] = _key("The version of this format.", 1)
    extends: str | None = _key("A scenario that this one changes.")
    remove: list[str] = _key("Components and inputs to drop from the extended scenario.", [])
    description: str = _key("For the report; by default the file's opening comment.", "")
    warnings: list[str] = _key("Shown with every run, such as what an SSP left unclear.", [])
    parameters: dict[Name, Value] = _key("Values named once, and used as '$NAME'.", {})
    experiment: Experiment = Field(default_factory=Experiment.model_construct)
    master: Master = Field(default_factory=Master.model_construct)
    components: dict[ComponentName, Component] = _key(
        "The system's parts.", {}, max_length=MAX_COMPONENTS
    )
    groups: dict[Name, list[str]] = _key("Components (names or globs) that share one FMU.", {})
    connections: Connections = Field(default_factory=Connections.model_construct)
    inputs: dict[
        str, Annotated[Input, BeforeValidator(_constant, json_schema_input_type=Input | _Plain)]
    ] = _key("Values, formulas and tables for inputs and tunable parameters.", {})
    at: list[At] = _key("What changes at given times.", [])
    checks: list[Check] = _key("What must hold of the result.", [])
    baseline: Baseline = Field(default_factory=Baseline.model_construct)


def _keys_in(annotation: Any) -> type[_Keys] | None:
    if isinstance(annotation, type) and issubclass(annotation, _Keys):
        return annotation
    return next(filter(None, map(_keys_in, get_args(annotation))), None)


def _siblings(location: tuple[int | str, ...]) -> list[str]:
    """The keys that are allowed where the unknown one stands."""
    keys: type[_Keys] = Document
    parts = iter(location[:-1])
    for part in parts:
        annotation = keys.model_fields[str(part)].annotation
        keys = _keys_in(annotation) or keys
        if annotation is not keys:
            next(parts, None)  # An entry's name or index stands between a collection and its keys.
    return [field.alias or name for name, field in keys.model_fields.items()]


def _remedy(location: tuple[int | str, ...]) -> str:
    key, siblings = str(location[-1]), _siblings(location)
    for section, field in Document.model_fields.items():
        keys = _keys_in(field.annotation)
        if keys and key in keys.model_fields and keys == field.annotation:
            return f"It belongs under [{section}]."
    if location[0] == "components" and len(location) == 3:
        return f"{suggest(key, siblings)} A parameter goes in parameters = {{ {key} = ... }}."
    return suggest(key, siblings)


_KINDS = {
    "dict_type": "a table of keys",
    "model_type": "a table of keys",
    "list_type": "a list in [brackets]",
    "string_type": "text in quotes",
    "bool_type": "true or false",
    "int_type": "a whole number",
}


def _message(error: Mapping[str, Any]) -> str:
    location = tuple(part for part in error["loc"] if part != "[key]")
    place = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in location).lstrip(".")
    kind, given = error["type"], shown(error["input"])
    if kind == "extra_forbidden":
        return f"{place}: unknown key. {_remedy(location)}"
    if kind == "missing":
        return f"{place}: this key is missing. Add it."
    if kind == "value_error":
        return f"{place}: {error['ctx']['error']}."
    if location == ("format",):
        return f"format: this cobond reads format 1, not {given}. Upgrade cobond."
    if kind == "too_long" and location == ("components",):
        return f"there are more than {MAX_COMPONENTS:,} components. Merge some into one model."
    if kind == "literal_error":
        return f"{place}: {given} is not known. Write {error['ctx']['expected']}."
    if kind in _KINDS:
        return f"{place}: must be {_KINDS[kind]}, not {given}."
    return f"{place}: {error['msg'][0].lower()}{error['msg'][1:]}."


def validate(data: Mapping[str, Any]) -> Document:
    try:
        return Document.model_validate(data)
    except ValidationError as error:
        # A misspelt key also makes the right one missing; the misspelling is the cause.
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        raise InputError(_message(first)) from None


def json_schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **Document.model_json_schema(),
    }
