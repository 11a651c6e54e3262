"""The forms in which FMUs come, and the habits that they have."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import cobond
from cobond.importer.binary import PLATFORM, SUFFIX
from support.foreign import SOURCES, lag, part, passer, scenario, with_companion, zipped


@pytest.mark.parametrize("pack", [zipped, lambda folder: folder])
def test_resources_are_found_on_a_path_with_spaces_and_accents(tmp_path, pack):
    folder = passer(tmp_path / "prüf stand")
    (folder / "resources").mkdir()
    (folder / "resources" / "number.txt").write_text("42")
    assert cobond.run(scenario({"a": part(pack(folder))}), step=0.05)["a.resource"][0] == 42


def test_a_lone_fmu_takes_exactly_the_steps_of_its_default_experiment(tmp_path):
    folder = lag(tmp_path / "m", 2)
    description = folder / "modelDescription.xml"
    experiment = '<DefaultExperiment startTime="2" stopTime="2" stepSize="0.1"/><ModelVariables>'
    description.write_text(description.read_text().replace("<ModelVariables>", experiment))
    result = cobond.run(zipped(folder), set={"m.euler": 1})
    assert result.time == pytest.approx(np.linspace(2, 3, 11))
    assert result["m.x"] == pytest.approx(0.9 ** np.arange(11), rel=1e-14)
    assert not any("too long" in warning for warning in result.warnings)


def test_instances_of_a_once_a_process_fmu_share_no_globals(tmp_path):
    fmu = zipped(passer(tmp_path / "m", attributes='canBeInstantiatedOnlyOncePerProcess="true"'))
    result = cobond.run(scenario(dict.fromkeys("ab", part(fmu))), step=0.05)
    assert result["a.steps"][-1] == result["b.steps"][-1] == 20


def test_a_misnamed_library_is_found(tmp_path):
    binaries = lag(tmp_path, 2) / "binaries" / PLATFORM
    (binaries / f"lag{SUFFIX}").rename(binaries / f"model_v2{SUFFIX}")
    assert cobond.run(scenario({"m": part(tmp_path)}))["m.x"][-1] == pytest.approx(np.exp(-1))


def test_sources_are_compiled_with_their_build_description(tmp_path):
    folder = lag(tmp_path / "m", 2)
    shutil.rmtree(folder / "binaries")
    with pytest.raises(cobond.InputError, match=f"for {PLATFORM}, and no sources"):
        cobond.run(folder)
    (folder / "sources").mkdir()
    (folder / "sources" / "all.c").write_text('#if FMI == 2\n#include "part.c"\n#endif\n')
    shutil.copy(SOURCES / "foreign_lag.c", folder / "sources" / "part.c")
    (folder / "sources" / "buildDescription.xml").write_text(
        '<fmiBuildDescription fmiVersion="3.0"><BuildConfiguration modelIdentifier="old">'
        '<SourceFileSet><SourceFile name="all.c"/><PreprocessorDefinition name="FMI" value="2"/>'
        "</SourceFileSet></BuildConfiguration></fmiBuildDescription>"
    )
    assert cobond.run(zipped(folder))["m.x"][-1] == pytest.approx(np.exp(-1))
    (folder / "sources" / "part.c").write_text("no C")
    with pytest.raises(cobond.InputError, match=r"(?s)do not compile.*part\.c"):
        cobond.run(folder)


def test_the_build_configuration_for_this_platform_and_compiler_is_followed(tmp_path):
    folder = lag(tmp_path / "m", 2)
    shutil.rmtree(folder / "binaries")
    (folder / "sources").mkdir()
    code = (SOURCES / "foreign_lag.c").read_text().replace("m->r[X] = 1,", "m->r[X] = start(),")
    (folder / "sources" / "lag.c").write_text(f"double start(void);\n{code}")
    (folder / "sources" / "start.c").write_text("double start(void) { return START + FMI; }\n")

    def configuration(platform, options):
        return (
            f'<BuildConfiguration modelIdentifier="lag" {platform}>'
            '<SourceFileSet compilerOptions="-DFMI=2"><SourceFile name="lag.c"/></SourceFileSet>'
            f'<SourceFileSet {options}><SourceFile name="start.c"/>'
            '<PreprocessorDefinition name="FMI" value="10"/></SourceFileSet></BuildConfiguration>'
        )

    builds = (
        configuration("", 'compilerOptions="-DSTART=1"'),
        configuration('platform="ppc32-linux"', 'compilerOptions="-DSTART=2"'),
        configuration(f'platform="{PLATFORM}"', 'compiler="VisualC" compilerOptions="/DSTART=3"'),
        configuration(f'platform="{PLATFORM}"', 'compiler="gcc" compilerOptions="-O1 -DSTART=4"'),
    )
    (folder / "sources" / "buildDescription.xml").write_text(
        f'<fmiBuildDescription fmiVersion="3.0">{"".join(builds)}</fmiBuildDescription>'
    )
    assert cobond.run(folder, step=0.5)["m.x"][0] == 14


def test_a_library_beside_the_fmus_own_is_loaded_and_a_missing_one_named(tmp_path):
    companion = with_companion(tmp_path / "m")
    hidden = companion.rename(tmp_path / companion.name)
    with pytest.raises(cobond.InputError, match=r"does not load: libcompanion\.so"):
        cobond.run(tmp_path / "m", protected=True)
    hidden.rename(companion)
    assert cobond.run(tmp_path / "m", protected=True)["m.resource"][0] == 7


@pytest.mark.parametrize(("fmi", "said"), [(1, ""), (2, "worn out at 0.5")])
def test_a_failed_step_is_reported_with_the_log_that_has_to_be_asked_for(tmp_path, fmi, said):
    system = scenario({"lag": part(lag(tmp_path, fmi), fails=0.5)})
    with pytest.raises(cobond.RunFailed, match=f"(?s)DoStep returned Error at t = 0.5 s.*{said}"):
        cobond.run(system, step=0.05, protected=True)


def driven(folder, **parameters):
    return scenario({"m": part(folder, **parameters)}, inputs={"m.u": {"formula": "sin(t)"}})


def error_of(result):
    time = result.time
    return abs(result["m.x"] - (1.5 * np.exp(-time) + (np.sin(time) - np.cos(time)) / 2)).max()


@pytest.mark.parametrize("engine", ["kernel", "fmpy"])
def test_an_fmu_that_takes_only_first_derivatives_gets_only_those(tmp_path, engine):
    system = driven(lag(tmp_path, 2, slopes=True))
    coarse, fine = (cobond.run(system, step=step, engine=engine) for step in (0.05, 0.025))
    assert error_of(coarse) / error_of(fine) == pytest.approx(4, rel=0.1)
    assert any("above order 1" in warning for warning in fine.warnings)


@pytest.mark.parametrize("euler", [0, 1])
def test_an_fmu_whose_own_error_breaks_the_tolerance_is_named(tmp_path, euler):
    system = driven(lag(tmp_path, 2), euler=euler)
    result = cobond.run(system, tolerance=1e-5, global_error="off")
    is_named = any("m is inexact in itself" in warning for warning in result.warnings)
    assert is_named == (error_of(result) > 1e-5) == euler
    # Passes shorten the steps, and with them the FMU's own error.
    assert error_of(cobond.run(system, tolerance=1e-4)) <= 1e-4


def test_signals_that_are_wrongly_called_discrete_hold_the_tolerance(tmp_path):
    result = cobond.run(driven(lag(tmp_path, 2, discrete=True)), tolerance=1e-4, timeout=60)
    assert error_of(result) < 1e-4
    assert any("taken as continuous" in warning for warning in result.warnings)


_SLAVES = {
    2: """
from pythonfmu import Fmi2Causality, Fmi2Slave, Real
class Model(Fmi2Slave):
    def __init__(self, **given):
        super().__init__(**given)
        self.y = 0.0
        self.register_variable(Real("y", causality=Fmi2Causality.output))
    def do_step(self, time, step):
        self.y += RATE * step
        return True
""",
    3: """
from pythonfmu3 import Float64, Fmi3Causality, Fmi3Slave
class Model(Fmi3Slave):
    def __init__(self, **given):
        super().__init__(**given)
        self.time = self.y = 0.0
        self.register_variable(Float64("time", causality=Fmi3Causality.independent))
        self.register_variable(Float64("y", causality=Fmi3Causality.output))
    def do_step(self, time, step):
        self.y += RATE * step
        return True
""",
}


@pytest.mark.parametrize("fmi", [2, 3])
def test_python_fmus_with_modules_of_one_name_each_run_their_own(tmp_path, fmi):
    parts = {}
    for rate in (1, 2):
        folder = tmp_path / str(rate)
        folder.mkdir()
        (folder / "model.py").write_text(f"from rates import RATE\n{_SLAVES[fmi]}")
        (folder / "rates.py").write_text(f"RATE = {rate}\n")
        tool = "pythonfmu3" if fmi == 3 else "pythonfmu"
        build = [sys.executable, "-m", tool, "build", "-f", "model.py", "rates.py"]
        subprocess.run(build, cwd=folder, check=True, capture_output=True)
        parts[f"m{rate}"] = part(shutil.move(folder / "Model.fmu", folder / "Modèle.fmu"))
    shutil.unpack_archive(parts["m2"]["fmu"], tmp_path / "prüf stand", "zip")
    parts["m3"] = part(tmp_path / "prüf stand")
    # In a process of its own, whose exit must be clean too.
    script = (
        f"import cobond\nfor _ in range(2): result = cobond.run({scenario(parts)!r}, step=0.05)\n"
        "print(*(round(result[f'm{n}.y'][-1], 9) for n in (1, 2, 3)))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["1.0", "2.0", "2.0"]), done.stderr
