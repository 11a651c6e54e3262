"""What a run keeps where a crash cannot take it: its memory, its log, and what it is doing."""

from __future__ import annotations

import json
import mmap
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cobond.engine.memory import Buffer, Memory, Register, cells_needed
from cobond.importer.instances.base import WARNING
from cobond.messages import listed, printable

_BUFFERED_CELLS = 1 << 16
_LOG_BYTES = 1 << 14
_NOTE_BYTES = 1 << 10
_SHOWN_LINES = 12
_SHOWN_INPUTS = 20
_MOST_WARNINGS = 10


class Remains(NamedTuple):
    """What a run left in its shared memory."""

    member: str
    call: str
    time: float | None
    steps: int
    rows: NDArray[np.float64] | None


class GivenInput(NamedTuple):
    """An input, and the cell that holds what its member was given for a step."""

    member: str
    label: str
    unit: str
    buffer: int
    slot: int


class SharedMemory:
    """Given a folder, it lives in mapped files there, which another process can read."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._text = self._map("text", _NOTE_BYTES + _LOG_BYTES)
        self.warnings: list[str] = []
        self.prints_log = False
        self._published: tuple[Memory, Callable[[], Iterable[GivenInput]]] | None = None

    def _map(self, name: str, size: int) -> mmap.mmap:
        if self._folder is None:
            return mmap.mmap(-1, size)
        with (self._folder / name).open("a+b") as file:
            # Written out, not left sparse, or a full disk would show as a crash.
            file.write(bytes(size - file.tell()))
            file.flush()
            return mmap.mmap(file.fileno(), size)

    def memory(self, members: int, slots: int, workspace: int, columns: int) -> Memory:
        count, width = cells_needed(members, slots) + workspace, columns + 1
        height = max(_BUFFERED_CELLS // width, 16)
        size = count + height * width
        # A new mapping costs a page fault for every page that a short run touches.
        numbers = np.frombuffer(self._map("numbers", 8 * size)) if self._folder else np.zeros(size)
        return Memory(numbers[:count], numbers[count:].reshape(height, width), members, slots)

    def _layout(self) -> Any:
        """What has been published in the folder, if anything."""
        if self._folder is None or not (self._folder / "layout").is_file():
            return None
        return json.loads((self._folder / "layout").read_text())

    def reopened(self, members: int) -> Memory | None:
        """The memory that another process keeps in this folder, once that is published."""
        if (layout := self._layout()) is None:
            return None
        workspace = layout["cells"] - cells_needed(members, layout["slots"])
        return self.memory(members, layout["slots"], workspace, layout["width"] - 1)

    def publish(
        self,
        memory: Memory,
        calls: Iterable[tuple[str, str] | None],
        inputs: Callable[[], Iterable[GivenInput]],
    ) -> None:
        """Say how to read the memory, and which member and call each operation stands for."""
        self._published = memory, inputs
        if self._folder is not None:
            sizes = {"cells": len(memory.cells), "slots": memory.slots}
            layout = {**sizes, "width": memory.rows.shape[1], "calls": list(calls)}
            layout |= {"members": len(memory.reports), "inputs": list(inputs())}
            (self._folder / "layout.part").write_text(json.dumps(layout))
            (self._folder / "layout.part").replace(self._folder / "layout")

    def note(self, member: str, call: str) -> None:
        """Name a call that is made outside the plan."""
        text = f"{call}\n{member}".encode()[: _NOTE_BYTES - 1] + b"\0"
        self._text[: len(text)] = text

    def note_address(self) -> int | None:
        """Where C code may write such a note, if another process can read it."""
        return int(np.frombuffer(self._text).ctypes.data) if self._folder else None

    def log(self, member: str, status: int, message: str) -> None:
        line = f"{member}: {message}\n".encode(errors="replace")[-_LOG_BYTES:]
        self._text.move(_NOTE_BYTES, _NOTE_BYTES + len(line), _LOG_BYTES - len(line))
        self._text[-len(line) :] = line
        if self.prints_log:
            print(printable(f"{member}: {message}"), file=sys.stderr, flush=True)
        warning = f"{member} warns: {message}"
        if status == WARNING and len(self.warnings) < _MOST_WARNINGS:
            self.warnings += [warning] * (warning not in self.warnings)

    def circumstances(self, member: str) -> str:
        """The last inputs and log lines of a member that failed, to be appended to a message."""
        return self._last_inputs(member) + self._last_lines(member)

    def _last_inputs(self, member: str) -> str:
        memory: Memory | None = None
        inputs: Iterable[GivenInput] = ()
        if self._published:
            memory, inputs = self._published[0], self._published[1]()
        elif layout := self._layout():
            memory, inputs = (
                self.reopened(layout["members"]),
                map(GivenInput._make, layout["inputs"]),
            )
        if memory is None:
            return ""
        has_stepped = memory.registers[Register.STEP] > 0
        values = [
            f"{label} = {memory.buffers[buffer if has_stepped else Buffer.VALUE, slot]:.9g}"
            + f" {unit}" * (unit not in ("", "1"))
            for owner, label, unit, buffer, slot in inputs
            if owner in member.split(" or ")
        ]
        return f"\nIts last inputs: {listed(values, _SHOWN_INPUTS)}." if values else ""

    def _last_lines(self, member: str) -> str:
        """The end of the log, from this member's last few messages on."""
        lines = self._text[_NOTE_BYTES:].lstrip(b"\0").decode(errors="replace").splitlines()
        marks = tuple(f"{name}: " for name in member.split(" or "))
        own = [number for number, line in enumerate(lines) if line.startswith(marks)]
        shown = lines[own[-_SHOWN_LINES:][0] :][-4 * _SHOWN_LINES :] if own else []
        return "".join(["\nIts last log lines:"] * bool(shown) + [f"\n  {line}" for line in shown])

    def remains(self) -> Remains:
        note = self._text[:_NOTE_BYTES].partition(b"\0")[0].decode(errors="replace")
        call, _, member = note.partition("\n")
        if self._folder is None or (layout := self._layout()) is None:
            return Remains(member, call, None, 0, None)
        numbers = np.fromfile(self._folder / "numbers")
        # A note is the more exact: model exchange makes many calls for one operation.
        if numbers[Register.CALL] >= 0 and not call:
            member, call = layout["calls"][int(numbers[Register.CALL])] or ("", "")
        rows = numbers[layout["cells"] :].reshape(-1, layout["width"])
        time, steps = float(numbers[Register.TIME]), int(numbers[Register.STEPS])
        return Remains(member, call, time, steps, rows[: int(numbers[Register.PENDING])])
