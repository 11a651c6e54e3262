"""What is inside a native FMU, and where it runs."""

import ctypes
import dataclasses
import math
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import fmpy
import lxml.html
import numpy as np
import pytest
import sympy
from fmpy.validation import validate_fmu

from cobond_fmus import BuildError, ModelError, library
from cobond_fmus.export import build
from cobond_fmus.export.compiler import find_compiler, find_zig, fmi_headers, host_platform
from cobond_fmus.export.native.c_model import model_source
from cobond_fmus.language import model_of
from cobond_fmus.language.model import Assignment, Model, Switch, Variable
from support import array_models
from support import native_models as models
from support.native import Instance, built
from support.optional import need

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
SANITIZE = ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]


def cc(*arguments):
    command = need(find_compiler(), "there is no C compiler").command
    done = subprocess.run([*command, f"-I{fmi_headers()}", *arguments], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


@pytest.fixture
def asan():
    need(sys.platform == "linux", "the sanitizers are run on Linux")
    path = cc("-print-file-name=libasan.so")
    return need(Path(path).is_absolute() and path, "the compiler has no AddressSanitizer")


def in_host(folder, fmu, binary, output, flags=()):
    description = fmpy.read_model_description(fmu)
    (reference,) = (v.valueReference for v in description.modelVariables if v.name == output)
    cc(HERE / "native_host.c", "-o", folder / "host", "-ldl", *flags)
    command = [folder / "host", binary, description.guid, str(reference)]
    return [float(line) for line in subprocess.check_output(command, env={}).split()]


def test_it_runs_in_a_host_with_no_python_and_no_libm(tmp_path):
    fmu = built(models.Oscillator)
    (binary,) = fmu.with_suffix("").glob("binaries/*/*")
    assert in_host(tmp_path, fmu, binary, "x") == pytest.approx(np.cos(np.arange(1, 129) / 128))


def test_its_sources_build_alone_and_leak_nothing(tmp_path, asan):
    fmu = built(models.Ball)
    source = fmu.with_suffix("") / "sources/all.c"
    cc(source, *STRICT, *SANITIZE, "-shared", "-fPIC", "-o", tmp_path / "ball.so", "-lm")
    speeds = in_host(tmp_path, fmu, tmp_path / "ball.so", "v", SANITIZE)
    assert speeds[-1] == pytest.approx(1.7 * math.sqrt(2 * 9.81) - 9.81)


def test_the_sources_of_two_fmi_2_fmus_link_together(tmp_path):
    need(sys.platform == "linux", "the library is loaded as on Linux")
    # The standard's header applies the prefix, and FMPy's copy of it does not.
    (tmp_path / "fmi2Functions.h").write_text(
        f'#include "{fmi_headers()}/fmi2FunctionTypes.h"\n'
        "#define JOIN(a, b) a##b\n#define PREFIXED(a, b) JOIN(a, b)\n"
        '#define fmi2Version "2.0"\n'
        + "".join(
            f"#define {name} PREFIXED(FMI2_FUNCTION_PREFIX, {name})\n"
            for name in re.findall(
                r"#define (fmi2\w+) +fmi2FullName", (fmi_headers() / "fmi2Functions.h").read_text()
            )
        )
    )
    sources = [built(m, 2).with_suffix("") / "sources/all.c" for m in (models.Diode, models.Lag)]
    cc("-iquote", tmp_path, *sources, "-shared", "-fPIC", "-o", tmp_path / "both.so", "-lm")
    both = ctypes.CDLL(str(tmp_path / "both.so"))
    assert (both.Diode_fmi2Reset(None), both.Lag_fmi2Reset(None)) == (3, 3)


def test_all_generated_c_is_free_of_warnings(tmp_path):
    sources = built(models.Diode, 2).with_suffix("") / "sources"
    for name in library.NAMES:
        (tmp_path / f"{name}.c").write_text(model_source(model_of(getattr(library, name))))
    for model in (array_models.Strides, array_models.Neurons):
        (tmp_path / f"{model.__name__}.c").write_text(model_source(model_of(model, loops=True)))
    cc(*STRICT, "-fsyntax-only", f"-I{sources}", sources / "all.c", *tmp_path.glob("*.c"))


@pytest.mark.rebuild
def test_the_runtime_passes_its_tests_under_the_sanitizers(asan, tmp_path):
    environment = os.environ | {
        "CI": "true",  # Nothing may be skipped.
        "COBOND_CFLAGS": " ".join([*SANITIZE, "-O0"]),
        "LD_PRELOAD": asan,
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0",  # The C host looks for leaks.
        "UBSAN_OPTIONS": "print_stacktrace=1",
    }
    files = [HERE.parent / "solvers" / f"test_native_{topic}.py" for topic in ("solver", "events")]
    files.append(HERE / "test_native_interface.py")
    command = [sys.executable, "-m", "pytest", "-q", "-x", "--capture=sys", "-pno:cacheprovider"]
    done = subprocess.run(
        [*command, f"--basetemp={tmp_path}", *files], env=environment, capture_output=True
    )
    assert done.returncode == 0, (done.stdout + done.stderr).decode()[-5000:]


@pytest.mark.rebuild
def test_rebuilds_are_identical_whatever_the_process_cache_and_hash_seed(tmp_path):
    need(find_compiler(), "there is no C compiler")
    names = ["TwoLinkArm", "SampledPID"]
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed, "COBOND_CACHE": str(tmp_path / seed)}
        command = [sys.executable, ROOT / "build_fmus.py", *names, "--out", tmp_path / f"out{seed}"]
        subprocess.run(command, env=environment, check=True, capture_output=True)
    for backend in ("native", "python"):
        for name in names:
            first, second = (tmp_path / f"out{seed}/{backend}/{name}.fmu" for seed in "12")
            assert first.read_bytes() == second.read_bytes()
            assert validate_fmu(str(first)) == []


HOSTILE = '"); abort(); /* */ ??/ \\ %n%s </pre><script>é&amp;]]> t0 &block_0'


@pytest.mark.parametrize("fmi", [2, 3])
def test_hostile_names_and_descriptions_stay_text(fmi):
    k, x, rate, on = (sympy.Symbol(f"{HOSTILE}{n}", real=True) for n in range(4))
    model = Model(
        name=f"../{HOSTILE}",
        description=HOSTILE + "\0\n#error",
        parameters=(Variable(HOSTILE, k, None, HOSTILE, 2.0, above=0.0),),
        inputs=(),
        states=(Variable("int", x, None, "*/", 0.0),),
        derivatives=(rate,),
        outputs=(),
        blocks=(Assignment(rate, k + on),),
        switches=(Switch(on, x - 1, False, HOSTILE),),
        equations=(HOSTILE,),
    )
    path = built(model, fmi)
    assert path.parent.name.startswith("cobond-test-")
    assert validate_fmu(str(path)) == []
    assert fmpy.read_model_description(path).modelVariables[1].description == HOSTILE
    page = lxml.html.parse(path.with_suffix("") / "documentation/index.html")
    assert page.find(".//pre").text == HOSTILE
    assert page.find(".//script") is None
    fmu = Instance(model, fmi).start()
    assert fmu.trace([1], "int") == [[pytest.approx(2.5)]]
    # FMI 2's message is a format, in which a percent sign is doubled.
    with fmu.refuses(HOSTILE.replace("%", "%%") if fmi == 2 else HOSTILE):
        fmu.set({HOSTILE: -1})


def test_the_documentation_gives_the_equations():
    page = lxml.html.parse(built(library.Winding).with_suffix("") / "documentation/index.html")
    assert "L * der(i) == supply.u - R * i - emf.u" in page.find(".//pre").text
    assert "Inductance" in [cell.text for cell in page.iter("td")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "rust"}, "no back end"),
        ({"fmi": 1}, "FMI 1"),
        ({"platforms": ["amiga"]}, "no platform 'amiga'"),
        ({"platforms": ["all"], "backend": "python"}, "Only native"),
    ],
)
def test_a_bad_option_is_refused_and_writes_nothing(tmp_path, options, message):
    with pytest.raises(BuildError, match=message):
        build(model_of(models.Lag), tmp_path, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.rebuild
def test_an_fmu_built_by_zig_gives_its_own_reference_result(tmp_path):
    need(find_zig(), "ziglang is not installed")
    fmu = build(model_of(models.Lag), tmp_path, platforms=[host_platform()])
    extra = Path(fmpy.extract(fmu, tmp_path / "unpacked"), "extra/org.fmi-standard.fmi-ls-ref")
    inputs, reference = (fmpy.read_csv(extra / f"{name}.csv") for name in ("input", "result"))
    result = fmpy.simulate_fmu(fmu, input=inputs, stop_time=1, output_interval=1 / 128)
    assert reference["x"] == pytest.approx(1 - np.exp(-reference["time"]))
    assert result["y"] == pytest.approx(reference["y"], rel=1e-12)
    assert "sources/buildDescription.xml" in zipfile.ZipFile(fmu).namelist()


def test_two_variables_of_one_name_are_refused(tmp_path):
    model = model_of(models.Lag)
    clash = dataclasses.replace(model.inputs[0], name="tau")
    with pytest.raises(ModelError, match="two variables are named tau"):
        build(dataclasses.replace(model, inputs=(clash,)), tmp_path)


def test_the_example_in_the_manual_runs(tmp_path, monkeypatch):
    need(find_compiler(), "there is no C compiler")
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/fmus.md").read_text(encoding="utf-8")
    exec(page.partition("```python\n")[2].partition("```")[0], {})
    assert validate_fmu("build/fmus/Winding.fmu") == []
