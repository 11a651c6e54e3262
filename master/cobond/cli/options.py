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
    str, Argument(metavar="SCENARIO", help="A scenario, SSP or FMU file, or an example's name.")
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
_OVERRIDES = {
    "stop_time": Annotated[str | None, Option(metavar="TIME", help="In seconds, or as '2 min'.")],
    "output_interval": Annotated[str | None, Option(metavar="TIME", help="Time between rows.")],
    "tolerance": Annotated[float | None, Option(help="The error wanted of the whole run.")],
    "step": Annotated[
        str | None, Option(metavar="TIME", help="A fixed step, in place of a tolerance.")
    ],
    "scheme": Annotated[
        Literal["auto", "jacobi", "gauss-seidel", "implicit"] | None,
        Option(help="The coupling scheme."),
    ],
    "degree": Annotated[
        Literal["auto", "0", "1", "2", "3"] | None,
        Option(help="Of the inputs over a step; 0 holds them."),
    ],
    "backend": Backend,
    "engine": Engine,
}
Changes = dict[str, Any]
Format = Annotated[Literal["csv", "parquet"], Option(help="Of the files of rows.")]
Timeout = Annotated[
    float | None, Option(metavar="SECONDS", help="End a run that takes longer than this.")
]
Reference = Annotated[
    str | None,
    Option(
        metavar="KIND|FILE",
        help="equations, model-exchange, refined, or a measured table; by default the best kind.",
    ),
]


def value_of(text: str) -> Any:
    """A number, true, false, a [list] or "quoted text" as in TOML; anything else is text."""
    text = text.strip()
    try:
        value = tomllib.loads(f"value = {text}")["value"] if "#" not in text else text
    except (ValueError, RecursionError):
        is_number = re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text)
        return float(text) if is_number else {"True": True, "False": False}.get(text, text)
    return value if isinstance(value, int | float | str | list | dict) else text


def assignments(items: Sequence[str] | None) -> dict[str, Any]:
    values = {}
    for item in items or ():
        name, _, text = item.partition("=")
        if not name.strip() or not text.strip():
            raise InputError(f"--set {item}: write NAME=VALUE, as in --set cart.m=0.3.")
        values[name.strip()] = value_of(text)
    return values


def overriding(*flags: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Show --set and these flags, by default all, in the place of a command's `changes`.

    The command gets them in that parameter, as the options of `cobond.run`.
    """
    flags = flags or tuple(_OVERRIDES)
    added = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in [("set_", Set), *((flag, _OVERRIDES[flag]) for flag in flags)]
    ]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def with_flags(**given: Any) -> None:
            changes = {"set": assignments(given.pop("set_"))}
            for flag in flags:
                if (value := given.pop(flag)) is not None:
                    changes[flag] = value_of(value) if isinstance(value, str) else value
            command(changes=changes, **given)

        own = signature(command, eval_str=True).parameters.values()
        shown = [each for one in own for each in (added if one.name == "changes" else [one])]
        # Typer reads both.
        with_flags.__signature__ = Signature(shown)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {each.name: each.annotation for each in shown}
        return with_flags

    return decorate


def folder(out: Path | None, name: str) -> Path:
    return Path("results", name) if out is None else out
