"""Hands a plan to the C kernel, with the function pointers of instances that FMPy loaded."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Sequence
from ctypes import Structure, c_int32, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from cobond.engine import plan as ops
from cobond.engine.interpreter import Interpreter
from cobond.engine.memory import Buffer, Memory, Register
from cobond.importer.instances.base import Instance
from cobond.system.sources import MAX_STACK, OPERATIONS, Formula, Table
from cobond_fmus.export.compiler import cached_library, require_compiler

SOURCE = Path(__file__).with_name("native") / "kernel.c"
INSTRUCTIONS = ("number", "time", "signal", *OPERATIONS)

_FUNCTIONS = {
    "do_step": ("fmi2DoStep", "fmi3DoStep"),
    "get_state": ("fmi2GetFMUstate", "fmi3GetFMUState"),
    "set_state": ("fmi2SetFMUstate", "fmi3SetFMUState"),
    "free_state": ("fmi2FreeFMUstate", "fmi3FreeFMUState"),
    "set_input_derivatives": ("fmi2SetRealInputDerivatives", ""),
    "directional_derivative": ("fmi2GetDirectionalDerivative", "fmi3GetDirectionalDerivative"),
    "enter_event_mode": ("", "fmi3EnterEventMode"),
    "update_discrete_states": ("", "fmi3UpdateDiscreteStates"),
    "enter_step_mode": ("", "fmi3EnterStepMode"),
}
_FMI2_TYPES = {"Float64": "Real", "Int32": "Integer"}


class _List(Structure):
    _fields_ = (("items", c_void_p), ("count", c_size_t))


class _Operation(Structure):
    _fields_ = (
        ("kind", c_int32),
        ("number", c_int32 * 3),
        ("list", _List * 4),
        ("weights", c_void_p),
    )


class _Shortcut(Structure):
    _fields_ = (
        ("way", c_int32),
        ("count", c_int32),
        ("index", ctypes.c_double),
        *(
            (name, c_void_p)
            for name in ("operation", "instance", "function", "references", "values")
        ),
    )


class _SourceData(Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("code", "arguments", "times", "values")),
        ("count", c_size_t),
        ("held", c_int32),
        ("repeats", c_int32),
    )


class _Member(Structure):
    _fields_ = (
        ("instance", c_void_p),
        ("fmi", c_int32),
        *((name, c_int32) for name in ("reuses_state", "is_rigid", "may_rewind")),
        ("report", c_void_p),
        ("scratch", c_void_p),
        ("do_step", c_void_p),
        ("get", c_void_p * len(ops.TYPES)),
        ("set", c_void_p * len(ops.TYPES)),
        *((name, c_void_p) for name in list(_FUNCTIONS)[1:]),
        ("saved", c_void_p),
        ("curved_references", _List),
        ("curved_slots", _List),
        ("kernel", c_void_p),
    )


class _Kernel(Structure):
    _fields_ = (
        ("registers", c_void_p),
        ("buffer", c_void_p * len(Buffer)),
        ("rows", c_void_p),
        ("row_capacity", c_size_t),
        ("row_width", c_size_t),
        ("operation_count", c_size_t),
        ("operations", c_void_p),
        ("shortcuts", c_void_p),
        ("sources", c_void_p),
        ("members", c_void_p),
        ("workspace", c_void_p),
        ("has_python_members", c_int32),
    )


def _has_avx2() -> bool:
    """As NumPy found. It is a flag of the build, so machines that share a cache each get theirs."""
    found = np.show_config(mode="dicts")["SIMD Extensions"]
    return not {"AVX2", "X86_V3"}.isdisjoint([*found.get("baseline", ()), *found.get("found", ())])


@functools.cache
def library() -> ctypes.CDLL:
    # GCC for Windows does not align its stack for AVX, and then crashes on it.
    is_aligned = sys.platform != "win32" or Path(require_compiler().command[0]).stem == "zig"
    flags = ["-fno-strict-aliasing", *["-mavx2"] * (is_aligned and _has_avx2())]
    return ctypes.CDLL(str(cached_library("kernel", [SOURCE], flags)))


def source_data(source: Formula | Table) -> _SourceData:
    """What the kernel evaluates. The arrays that it points to live as long as it does."""
    arrays: dict[str, Any]
    if isinstance(source, Table):
        data = _SourceData(count=len(source.times), held=source.held, repeats=source.repeats)
        arrays = {"times": source.times, "values": source.values}
    else:
        names, arguments = zip(*source.code, strict=True)
        depths = np.cumsum([1 - OPERATIONS[name][0] if name in OPERATIONS else 1 for name in names])
        if depths.min() < 1 or depths.max() > MAX_STACK:
            raise ValueError(f"The code of {source.text!r} does not fit the kernel's stack.")
        data = _SourceData(count=len(names))
        arrays = {"code": [INSTRUCTIONS.index(name) for name in names], "arguments": arguments}
    data.arrays = []
    for field, values in arrays.items():
        data.arrays.append(np.ascontiguousarray(values, np.int32 if field == "code" else float))
        setattr(data, field, data.arrays[-1].ctypes.data)
    return data


class _Code:
    """Operations as the kernel reads them. It changes none, so that runs can share them."""

    def __init__(self, operations: Sequence[ops.Operation]) -> None:
        self.operations = (_Operation * len(operations))()
        self.scratch_sizes: dict[int, int] = {}
        # One block for all the lists keeps those of neighbouring operations close in memory.
        listed = (field for op in operations for field in op if isinstance(field, tuple))
        self._indices = np.zeros(sum(map(len, listed)), np.uint32)
        self._used = 0
        self._weights: list[Any] = []
        for op, target in zip(operations, self.operations, strict=True):
            self._encode(op, target)

    def _encode(self, op: ops.Operation, target: _Operation) -> None:
        target.kind = ops.KINDS.index(type(op))
        fields: dict[str, Any] = op._asdict()
        if "weights" in fields:
            self._weights.append(np.array(fields.pop("weights"), np.float64))
            target.weights = self._weights[-1].ctypes.data
        lists = [field for field in fields.values() if isinstance(field, tuple)]
        target.number = tuple(field for field in fields.values() if isinstance(field, int))
        for entry, items in zip(target.list, lists, strict=False):
            block = self._indices[self._used : self._used + len(items)]
            block[:] = items
            entry.items, entry.count = block.ctypes.data, len(items)
            self._used += len(items)
        if "member" in fields:
            sizes, member = self.scratch_sizes, fields["member"]
            sizes[member] = max(sizes.get(member, 1), sum(map(len, lists)))


@functools.lru_cache(maxsize=4)
def _encoded(operations: tuple[ops.Operation, ...], kinds: tuple[type, ...]) -> _Code:
    """`kinds` is part of the key, as operations of different kinds can be equal tuples."""
    return _Code(operations)


@functools.cache
def _function_names(fmi: int) -> tuple[dict[str, str], list[str], list[str]]:
    """By the field of a member; then those that get each type, and those that set it."""
    # FMI 1's DoStep is like FMI 2's. Its last argument is true, as no step is undone.
    names = {key: pair[fmi == 3].replace("fmi2", f"fmi{fmi}") for key, pair in _FUNCTIONS.items()}
    types = [kind if fmi == 3 else _FMI2_TYPES.get(kind, kind) for kind in ops.TYPES]
    return names, [f"fmi{fmi}Get{t}" for t in types], [f"fmi{fmi}Set{t}" for t in types]


class Kernel(Interpreter):
    """Members that only Python can call, as in FMI 1 model exchange, fall to the interpreter."""

    def __init__(self, plan: ops.Plan, memory: Memory) -> None:
        super().__init__(plan, memory)
        self._kept: list[Any] = []
        self._members = (_Member * len(memory.reports))()
        code = _encoded(plan.operations, tuple(map(type, plan.operations)))
        encoded = code.operations
        self._scratch_sizes = [code.scratch_sizes.get(m, 1) for m in range(len(memory.reports))]
        data = list(map(source_data, plan.sources))
        sources = (_SourceData * len(data))(*data)
        shortcuts = (_Shortcut * len(encoded))()
        self._kept += [code, shortcuts, data, sources]
        first, stride = memory.buffers.ctypes.data, memory.buffers.strides[0]
        self._kernel = _Kernel(
            memory.cells.ctypes.data,
            tuple(first + n * stride for n in range(len(memory.buffers))),
            memory.rows.ctypes.data,
            *memory.rows.shape,
            len(encoded),
            ctypes.addressof(encoded),
            ctypes.addressof(shortcuts),
            ctypes.addressof(sources),
            ctypes.addressof(self._members),
            memory.workspace.ctypes.data,
        )
        # Without argtypes, ctypes passes a reference and three ints at half the cost.
        self._run = functools.partial(library().cobond_run, ctypes.byref(self._kernel))

    def _array(self, values: Sequence[float], kind: Any) -> int:
        self._kept.append((kind * len(values))(*values))
        return ctypes.addressof(self._kept[-1])

    def callback(self, member: int, references: ops.Indices, slots: ops.Indices) -> Any:
        target = self._members[member]
        target.curved_references = _List(self._array(references, ctypes.c_uint32), len(references))
        target.curved_slots = _List(self._array(slots, c_int32), len(slots))
        self._scratch_sizes[member] = max(self._scratch_sizes[member], len(slots))
        return ctypes.cast(library().cobond_set_curves, c_void_p).value, ctypes.addressof(target)

    def attach(self, instances: Sequence[Instance]) -> None:
        super().attach(instances)
        self._kept.append(np.zeros(sum(self._scratch_sizes)))
        scratch, reports = self._kept[-1].ctypes.data, self.memory.reports
        report, stride = reports.ctypes.data, reports.strides[0]
        for index, (instance, target) in enumerate(zip(instances, self._members, strict=True)):
            if instance.in_kernel:
                self._bind(instance, target)
            target.report, target.scratch = report + index * stride, scratch
            scratch += 8 * self._scratch_sizes[index]
        library().cobond_link(ctypes.byref(self._kernel))
        self._kernel.has_python_members = not all(instance.in_kernel for instance in instances)
        if not self._kernel.has_python_members:
            self.run = self._run  # type: ignore[method-assign]

    def _bind(self, instance: Instance, target: _Member) -> None:
        fmi, _ = target.fmi, target.instance = instance.for_kernel()
        target.reuses_state = instance.fmu.extensions.reuses_state
        target.is_rigid, target.may_rewind = instance.is_rigid, instance.options.may_rewind
        target.saved, target.kernel = map(ctypes.addressof, (instance.saved, self._kernel))
        functions, getters, setters = _function_names(fmi)
        for field, name in functions.items():
            setattr(target, field, instance.address(name))
        target.get = tuple(map(instance.address, getters))
        target.set = tuple(map(instance.address, setters))

    def run(self, first: int, last: int, repeats: int) -> int:
        for _ in range(repeats):
            index: int = self._run(first, last, 1)
            while index >= 0:
                op = self._operations[index]
                member = ops.member_of(op)
                is_python = member is not None and not self.instances[member].in_kernel
                if not (is_python or isinstance(op, ops.Solve)):
                    return index
                if self.execute(index):
                    return int(self.r[Register.CALL])
                index = self._run(index + 1, last, 1)
        return -1
