"""Runs each tool in a process of its own, since any of them can crash, and times them in turn."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from bench.tools import Tool

T = TypeVar("T")
_PATIENCE = 600.0


class Failed(Exception):
    """A tool crashed, hung, or gave a wrong answer."""


@dataclass(frozen=True)
class Effort:
    rounds: int
    seconds: float
    """About how long the longer run of each slope lasts."""
    is_quick: bool
    clock: Callable[[], float] = time.perf_counter


@dataclass(frozen=True)
class Setting:
    """One way to run a tool."""

    tool: Callable[..., Tool]
    options: Mapping[str, Any] = field(default_factory=dict)
    is_pinned: bool = False
    note: str = ""

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [self.note, "one core" if self.is_pinned else "all cores"]))


def pinned_or_not(tool: Callable[..., Tool], note: str = "", **options: Any) -> list[Setting]:
    choices = (True, False) if hasattr(os, "sched_setaffinity") else (False,)
    return [Setting(tool, options, is_pinned, note) for is_pinned in choices]


def _serve(pipe: Connection, setting: Setting, folder: Path) -> None:
    if setting.is_pinned:
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    # Whatever a tool unpacks or logs goes with this folder.
    os.chdir(folder)
    os.environ["TMPDIR"] = str(folder)
    tool = None
    with (folder / "log").open("wb") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    while True:
        job, arguments = pipe.recv()
        try:
            tool = tool or setting.tool(folder, **setting.options)
            pipe.send(job(tool, *arguments))
        except Exception as error:
            pipe.send(Failed(f"{setting.tool.__name__}: {error!r}"))


class Process:
    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self._folder = tempfile.TemporaryDirectory(prefix="cobond-bench-")
        self.folder = Path(self._folder.name)
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, setting, self.folder))
        self._process.start()
        theirs.close()

    def call(self, job: Callable[..., T], *arguments: Any) -> T:
        """`job(tool, *arguments)`, over there."""
        try:
            self._pipe.send((job, arguments))
            if not self._pipe.poll(_PATIENCE):
                raise Failed(f"no answer in {_PATIENCE:g} s")
            answer: T | Failed = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            log = (self.folder / "log").read_text(errors="replace")[-500:]
            name, status = self.setting.tool.__name__, self._process.exitcode
            raise Failed(f"{name} crashed with status {status}.\n{log}") from None
        if isinstance(answer, Failed):
            raise answer
        return answer

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()
        self._folder.cleanup()


def rows(tool: Tool, names: Sequence[str], steps: int, count: int = 1) -> list[list[float]]:
    """The values after each of `count` advances."""
    getattr(tool, "watch", lambda: None)()
    found = []
    for _ in range(count):
        tool.prepare(steps)
        tool.advance(steps)
        found.append(tool.read(names))
    return found


def _timed(tool: Tool, steps: int, clock: Callable[[], float]) -> float:
    tool.prepare(steps)
    began = clock()
    tool.advance(steps)
    return clock() - began


def slope(tool: Tool, steps: int, clock: Callable[[], float]) -> float:
    """The cost of a step, free of whatever a run costs once."""
    short = max(1, steps // 5)
    return (-_timed(tool, short, clock) + _timed(tool, steps, clock)) / (steps - short)


def length_of_run(tool: Tool, effort: Effort) -> int:
    """Enough steps to fill the time, and to outweigh what a run costs once."""
    once = min(_timed(tool, 2, effort.clock) for _ in range(2))
    wanted, steps = max(effort.seconds, (2 if effort.is_quick else 6) * once), 8
    while (spent := _timed(tool, steps, effort.clock) - once) < wanted / 3:
        steps *= 8 if spent < wanted / 30 and once < effort.seconds / 10 else 4
    return max(8, round(steps * wanted / spent))


@dataclass
class Entry:
    """A tool at the setting that suits it best."""

    process: Process
    steps: int
    costs: list[float] = field(default_factory=list)

    def sample(self, effort: Effort) -> float:
        return self.process.call(slope, self.steps, effort.clock)


@contextlib.contextmanager
def at_their_best(
    field: Mapping[str, Sequence[Setting]], effort: Effort
) -> Iterator[dict[str, Entry]]:
    """Tries each setting, and keeps each tool's fastest running."""
    with contextlib.ExitStack() as stack:
        entries = {}
        for name, settings in field.items():
            tried = []
            for setting in settings:
                process = stack.enter_context(Process(setting))
                tried.append(Entry(process, process.call(length_of_run, effort)))
            trials = 0 if len(tried) == 1 else 1 if effort.is_quick else 2
            costs = [[entry.sample(effort) for entry in tried] for _ in range(trials)]
            entries[name] = tried[min(range(len(tried)), key=lambda i: sum(c[i] for c in costs))]
        yield entries


def take_turns(entries: Mapping[str, Entry], effort: Effort) -> None:
    """Round by round, so that a slow minute of the machine falls on all alike."""
    for _ in range(effort.rounds):
        for entry in entries.values():
            entry.costs.append(entry.sample(effort))
