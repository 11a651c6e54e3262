import textwrap

import fmpy
import pytest
from fmpy.fmi1 import FMICallException
from fmpy.validation import validate_fmu

from cobond_fmus import ModelError
from cobond_fmus.export import build
from cobond_fmus.export.loading import resolve
from cobond_fmus.recipe import Recipe
from support.python_fmus import Driver

LOGGER = """
from pathlib import Path

import parts.scaling
from cobond_fmus import Discrete, Input, Output, Parameter, Stepper


class Logger(Stepper):
    gain = Parameter(1.0, above=0)
    u = Input(0.0, "V")
    total = Output("V")
    middle = Output("V")
    count = Discrete(0.0)
    files = ["offset.txt"]

    def start(self, time):
        self.seen = [self.gain * float(Path(__file__).with_name("offset.txt").read_text())]
        self.total = sum(self.seen)

    def step(self, time, step_size):
        from late import checked

        self.seen.append(parts.scaling.FACTOR * checked(self.u))
        self.total, self.middle = sum(self.seen), self.input_at("u", time + step_size / 2)
        self.count += 1
"""


def model_in(folder, source, factor=1):
    (folder / "parts").mkdir(parents=True)
    files = {
        "logger.py": textwrap.dedent(source),
        "parts/__init__.py": "",
        "parts/scaling.py": f"FACTOR = {factor}",
        "late.py": "def checked(u):\n    assert u >= 0, '100%s wrong'\n    return u",
        "offset.txt": "100",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    return resolve(Recipe(f"{folder / 'logger.py'}:Logger"))


def unpacked(folder, fmi, factor=1):
    path = build(model_in(folder, LOGGER, factor), folder, fmi=fmi)
    assert validate_fmu(str(path)) == []
    return fmpy.extract(path, folder / "fmu")


@pytest.mark.parametrize("fmi", [3, 2])
def test_step_code_runs_with_its_own_modules_and_data(tmp_path, fmi):
    folders = [unpacked(tmp_path / str(factor), fmi, factor) for factor in (1, 10)]
    with Driver(folders[0], {"u": 3, "gain": 2}) as a, Driver(folders[1], {"u": 3}) as b:
        assert (a["total"], b["total"]) == (200, 100)
        a.set({"cobond.u.slope_1": 4})
        a.step(1.0)
        b.step(1.0)
        assert (a["total"], b["total"], a["middle"], a["u"]) == (203, 130, 5, 7)


@pytest.mark.parametrize("fmi", [3, 2])
def test_private_state_rolls_back_and_an_exception_has_its_traceback(tmp_path, fmi):
    with Driver(unpacked(tmp_path, fmi), {"u": 1}) as fmu:
        state = fmu.call("getFMUState")
        for _ in range(2):
            fmu.call("setFMUState", state)
            fmu.step(1.0)
            assert (fmu["total"], fmu["count"]) == (101, 1)
        fmu.set({"u": -1})
        with pytest.raises(FMICallException):
            fmu.step(1.0)
    assert 'late.py", line 2' in fmu.log[-1]
    assert "AssertionError: 100%s wrong" in fmu.log[-1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Discrete", "State", "cannot have count"),
        ("def step", "def advance", "has no step"),
        ("Stepper\n", "Stepper, sin\n", r"logger.py:5: .* cannot import sin"),
        ('["offset.txt"]', '["missing.txt"]', "missing.txt cannot be read"),
        ('["offset.txt"]', '["../offset.txt"]', "outside its folder"),
        ("    files", "    equations = (total == u,)\n    files", "no effect"),
    ],
)
def test_mistakes_are_refused_before_the_build(tmp_path, old, new, message):
    with pytest.raises(ModelError, match=message):
        model_in(tmp_path, LOGGER.replace(old, new))
