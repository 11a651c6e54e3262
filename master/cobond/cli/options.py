"""The arguments that several commands share."""

from __future__ import annotations

import functools
import re
import tomllib
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from cobond.errors import InputError

Scenario = Annotated[
    str,
    Argument(metavar="SCENARIO", help="A scenario, SSP, OSP or FMU file, or an example's name."),
]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="Where results go.  [default: results/NAME]")
]
Set = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="NAME=VALUE",
        help="A parameter, start value or input, as in cart.m=0.3 or 'winding.L=5 mH'. Repeatable.",
    ),
]
Backend = Annotated[
    Literal["native", "python"] | None,
    Option(help="The kind of FMU built from models; native where there is a compiler."),
]
Engine = Annotated[
    Literal["kernel", "fmpy"] | None,
    Option(help="What calls the FMUs; the C kernel where there is a compiler."),
]
Timeout = Annotated[
    float | None, Option(metavar="SECONDS", help="End a run that takes longer than this.")
]
GlobalError = Annotated[
    Literal["control", "estimate", "off"] | None,
    Option(help="Rerun until the tolerance is met, once to estimate the error, or never."),
]
MaxError = Annotated[
    float | None,
    Option(help="Exit with status 1 if the worst error is larger. run checks its estimate."),
]
FromState = Annotated[
    Path | None, Option(metavar="FILE", help="Go on from a state that --save-state wrote.")
]
_RUN_FLAGS = {
    "stop_time": Annotated[str | None, Option(metavar="TIME", help="In seconds, or as '2 min'.")],
    "output_interval": Annotated[str | None, Option(metavar="TIME", help="Time between rows.")],
    "tolerance": Annotated[
        float | None, Option(help="The relative error allowed over the whole run.")
    ],
    "step": Annotated[
        str | None, Option(metavar="TIME", help="A fixed step, in place of a tolerance.")
    ],
    "global_error": GlobalError,
    "plain": Annotated[
        bool | None,
        Option("--plain", help="With a step: do just what a classical master does."),
    ],
    "scheme": Annotated[
        Literal["auto", "jacobi", "gauss-seidel", "implicit"] | None,
        Option(help="The coupling scheme."),
    ],
    "degree": Annotated[
        Literal["auto", "0", "1", "2", "3"] | None,
        Option(help="The polynomial degree of the inputs over a step; 0 holds them."),
    ],
    "backend": Backend,
    "engine": Engine,
    "timeout": Timeout,
    "fmu_log": Annotated[
        bool | None, Option("--fmu-log", help="Turn on the FMUs' debug logging, and print it.")
    ],
}
"""A flag added here appears in run, compare, isolate and sweep, and reaches their API calls."""
RunOptions = dict[str, Any]
Format = Annotated[Literal["csv", "parquet"], Option(help="The format of the result files.")]
Json = Annotated[bool, Option("--json", help="Print it all as JSON.")]
Platform = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="A platform to build for, such as x86_64-windows, or all. Repeatable; needs ziglang.",
    ),
]
Reference = Annotated[
    str | None,
    Option(
        metavar="KIND|FILE",
        help="equations, model-exchange, refined, or a measured table; by default the best kind.",
    ),
]


def parse_value(text: str) -> Any:
    """A number, true, false, a [list] or "quoted text" as in TOML; anything else is text."""
    text = text.strip()
    try:
        value = tomllib.loads(f"value = {text}")["value"] if "#" not in text else text
    except (ValueError, RecursionError):
        is_number = re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text)
        return float(text) if is_number else {"True": True, "False": False}.get(text, text)
    return value if isinstance(value, int | float | str | list | dict) else text


def assignments(items: Sequence[str] | None, flag: str = "--set") -> dict[str, Any]:
    values = {}
    for item in items or ():
        name, _, text = item.partition("=")
        if not name.strip() or not text.strip():
            raise InputError(f"{flag} {item}: write NAME=VALUE, as in {flag} cart.m=0.3.")
        values[name.strip()] = parse_value(text)
    return values


def with_run_flags(*flags: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command --set and these flags, by default all, in place of its `run_options`.

    The command receives them in that parameter, as keyword arguments for `cobond.run`.
    """
    flags = flags or tuple(_RUN_FLAGS)
    added = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in [("set_", Set), *((flag, _RUN_FLAGS[flag]) for flag in flags)]
    ]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def with_flags(**given: Any) -> None:
            run_options = {"set": assignments(given.pop("set_"))}
            for flag in flags:
                if (value := given.pop(flag)) is not None:
                    run_options[flag] = parse_value(value) if isinstance(value, str) else value
            command(run_options=run_options, **given)

        own = signature(command, eval_str=True).parameters.values()
        shown = [new for old in own for new in (added if old.name == "run_options" else [old])]
        # Typer reads both.
        with_flags.__signature__ = Signature(shown)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {each.name: each.annotation for each in shown}
        return with_flags

    return decorate


def folder(out: Path | None, name: str) -> Path:
    return Path("results", name) if out is None else out
