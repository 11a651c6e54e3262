"""The C kernel against the interpreter, which is its oracle."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cobond
from cobond.engine import kernel, memory, plan, quasi_newton, step_control
from cobond.system import sources
from cobond_fmus.export.compiler import find_compiler
from support import stickler, systems
from support.optional import need

HEADER = kernel.SOURCE.with_name("kernel.h").read_text()
MASTERS = [
    {"tolerance": 1e-3},
    {"tolerance": 1e-3, "scheme": "gauss-seidel"},
    {"step": 5e-3, "scheme": "implicit", "degree": 1},
    {"step": 3e-3},
    {"step": 1e-3, "degree": 0},
]


@pytest.fixture(autouse=True)
def compiler():
    return need(find_compiler(), "needs a C compiler")


def assert_identical(scenario, **options):
    # Threads, which a busy machine can set off, finish a stage's steps before one is rejected.
    options = {"threads": 1, "global_error": "off", **options}
    fast, slow = (cobond.run(scenario, engine=each, **options) for each in ("kernel", "fmpy"))
    assert np.array_equal(fast.rows, slow.rows)
    for key in ("steps", "rejected_steps", "do_steps", "warnings"):
        assert fast.summary[key] == slow.summary[key]
    assert fast.summary["extremes"] == slow.summary["extremes"]
    assert fast.checks == slow.checks
    for side in ("low", "high", "travel") if fast.outcome.envelope else ():
        assert np.array_equal(*(getattr(each.outcome.envelope, side) for each in (fast, slow)))
    assert np.ptp(fast.rows[:, 1:], axis=0).any()


def test_the_header_repeats_what_python_defines():
    def listed(name):
        return re.findall(r"\w+", re.search(rf"enum {name} {{(.*?)}}", HEADER, re.S)[1])

    for names in (memory.Register, memory.Report, memory.Buffer):
        numbered = [(getattr(names, name), name) for name in dir(names) if name.isupper()]
        assert list(enumerate(listed(names.__name__))) == sorted(numbered)
    assert listed("Kind") == [kind.__name__ for kind in plan.KINDS]
    assert listed("Type") == list(plan.TYPES)
    assert listed("Instruction") == [f"F_{name}" for name in kernel.INSTRUCTIONS]
    modules = (memory, plan, quasi_newton, step_control, sources)
    for name, value in re.findall(r"#define (\w+) (-?\d\S*)", HEADER):
        assert float(value) == next(vars(m)[name] for m in modules if name in vars(m))


@pytest.mark.parametrize("master", MASTERS)
@pytest.mark.parametrize("name", ["motor_cart", "bouncing_ball", "split_mass", "cart_balance"])
def test_engines_agree_to_the_bit_on_examples(name, master):
    assert_identical(name, stop_time=0.6, **master)


@pytest.mark.parametrize("master", MASTERS)
@pytest.mark.parametrize(("fmi", "letters"), [(2, "vr"), (2, "vrid"), (3, "vrd"), (3, "vrie")])
def test_engines_agree_to_the_bit_on_black_boxes(fmi, letters, master):
    assert_identical(stickler.two_masses(fmi, letters), stop_time=0.3, **master)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("make", [systems.random_chain, systems.random_tank, systems.random_heat])
def test_engines_agree_to_the_bit_on_random_systems(make, seed):
    assert_identical(make(np.random.default_rng(seed)).scenario, tolerance=1e-2)


@pytest.mark.parametrize("scheme", ["jacobi", "implicit"])
@pytest.mark.parametrize("name", ["motor_cart", "split_mass", "cart_balance"])
def test_engines_agree_over_all_passes_at_high_degrees(name, scheme):
    assert_identical(name, stop_time=0.3, tolerance=1e-7, scheme=scheme, global_error="control")


def test_engines_agree_on_own_steps_tables_and_conditions(tmp_path):
    (tmp_path / "u.csv").write_text("time,u\n0,0\n0.1,12\n0.2,12\n0.2,-3\n0.35,0\n")
    scenario = cobond.load("motor_cart").changed({"components.copper.step": 0.05})
    scenario.drive("winding.supply.u", table=str(tmp_path / "u.csv"), column="u", repeat=True)
    assert_identical(scenario, tolerance=1e-3, stop_when="copper.T > 294 and t > 0.5")


@pytest.mark.parametrize(
    "formula",
    [
        "sin(t) + cos(t) * tan(t) - asin(t / 2) / acos(t / 2) + atan(t) + atan2(t, 2)",
        "sinh(t) - cosh(t) + tanh(t) + exp(-t) + log(1 + t) + log10(2 + t) + sqrt(1 + t) ** 1.5",
        "abs(t - 0.5) + sign(t - 0.3) + floor(3 * t) + t % 0.4 + min(t, 0.6) + max(t, 0.7)",
        "where(t > 0.2 and not t >= 0.6 or t == 2, sqrt(t - 0.1), -1)",
    ],
)
def test_engines_agree_on_every_function_of_formulas(formula):
    scenario = systems.blank(1.0, record=["area.*"])
    scenario.add("area", systems.model("Integrator"))
    scenario.drive("area.u", formula=formula)
    assert_identical(scenario, step=0.01)


@pytest.mark.parametrize("master", [{"tolerance": 1e-4}, {"step": 1e-3}])
@pytest.mark.parametrize("name", ["motor_cart", "split_mass", "hydraulic_lift", "random"])
def test_the_order_of_components_changes_no_jacobi_result(name, master):
    is_random = name == "random"
    scenario = (
        systems.random_chain(np.random.default_rng(7)).scenario if is_random else cobond.load(name)
    )
    turned = scenario.changed({})
    turned.data["components"] = dict(reversed(turned.data["components"].items()))
    first, second = (
        cobond.run(s, scheme="jacobi", stop_time=1, **master) for s in (scenario, turned)
    )
    assert first.names != second.names
    assert all(np.array_equal(first[each], second[each]) for each in first)


@pytest.mark.parametrize("master", MASTERS)
@pytest.mark.parametrize("name", ["motor_cart", "bouncing_ball", "split_mass", "cart_balance"])
def test_a_restored_snapshot_repeats_exactly(name, master):
    with cobond.Simulation(name, **master) as simulation:
        simulation.advance(0.3)
        snapshot, runs = simulation.snapshot(), []
        for duration in (0.4, 0.6, 0.4):
            simulation.advance(duration)
            runs.append(simulation.result.rows.copy())
            simulation.restore(snapshot)
    assert np.array_equal(runs[0], runs[2])
    assert runs[0][-1, 0] > 0.6


def test_the_kernel_compiles_without_warnings(compiler, tmp_path):
    source = kernel.SOURCE
    compiler.run(["-Wall", "-Wextra", "-Werror", "-c", source, "-o", "kernel.o"], tmp_path)
    assert (tmp_path / "kernel.o").stat().st_size


@pytest.mark.rebuild
def test_the_kernel_passes_these_tests_under_sanitizers(compiler, tmp_path):
    asked = subprocess.run([*compiler.command, "-print-file-name=libasan.so"], capture_output=True)
    runtime = asked.stdout.decode().strip()
    need(Path(runtime).is_absolute(), "needs gcc's AddressSanitizer")
    # The other tests run the kernel with as many lanes as the processor has, and this with two.
    narrow = " -mno-avx" if platform.machine() == "x86_64" else ""
    environment = {
        **os.environ,
        "COBOND_CACHE": str(tmp_path),
        "COBOND_CFLAGS": "-fsanitize=address,undefined -fno-sanitize-recover=all -O1" + narrow,
        "LD_PRELOAD": runtime,
        "ASAN_OPTIONS": "detect_leaks=0",
        "PYTHONMALLOC": "malloc",
    }
    chosen = (
        "black_boxes or own_steps or formulas or (examples and ball) or (passes_at and balance)"
    )
    command = [
        sys.executable,
        "-m",
        "pytest",
        __file__,
        "-k",
        chosen,
        "-s",
        "-p",
        "no:cacheprovider",
    ]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    assert "skipped" not in done.stdout
