"""A user's file runs for every job, and its FMU is keyed by what it declares."""

import importlib
import os
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import cobond
from cobond_fmus import ModelError
from cobond_fmus.export.model_files import ModelFiles
from cobond_fmus.workers import FORKS, Worker

HEAD = """
import os, pathlib, sqlite3
from cobond_fmus import *
from cobond_fmus.library import Gain
HERE = pathlib.Path(__file__).parent
"""
CONSTANT = HEAD + "{}\nclass M(Component):\n    y = Output()\n    equations = (y == float({}),)\n"
RICH = """
class Inner(Component):
    y = Output()
    equations = (y == 11,)

class Base(Component, partial=True):
    k = Parameter(12, "1", "a gain", max=130)

class M(Base):
    "Words"
    inner = Inner()
    gain = Gain(k=14)
    c = ListParameter([15, 16])
    x = State(17, "m", size=3)
    n = Discrete(0)
    equations = (der(x[0:1]) == constant(18, "m/s"), der(x[1:]) == 0, gain.u == inner.y + Base.k)
    events = (When(time > constant(19, "s"), after(n) == 1),)
"""


def value_of(path):
    scenario = {"components": {"m": {"model": f"{path}:M"}}}
    return cobond.run(scenario, stop_time=1, step=1, backend="python")["m.y"][-1]


def key_of(path):
    return ModelFiles().key(f"{path}:M")


def test_a_value_from_a_database_is_never_stale(tmp_path):
    query = "sqlite3.connect(HERE / 'p.db').execute('pragma user_version').fetchone()[0]"
    (tmp_path / "m.py").write_text(CONSTANT.format("", query))
    for value in (1, 2, 1):
        with closing(sqlite3.connect(tmp_path / "p.db")) as database:
            database.execute(f"pragma user_version = {value}")
        assert value_of(tmp_path / "m.py") == value


@pytest.mark.parametrize(
    "source",
    ["os.environ['GAIN']", "len(list(HERE.glob('*.on')))", "pathlib.Path.cwd().stem", "sheet.K"],
)
def test_the_key_follows_a_value_wherever_it_comes_from(tmp_path, monkeypatch, source):
    (tmp_path / "m.py").write_text(CONSTANT.format("import sheet", source))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    keys = []
    for value in "12":
        monkeypatch.setenv("GAIN", value)
        (tmp_path / f"{value}.on").mkdir()
        monkeypatch.chdir(tmp_path / f"{value}.on")
        # This process and the bytecode both keep the first version of the module.
        (tmp_path / "sheet.py").write_text(f"K = {value}")
        os.utime(tmp_path / "sheet.py", (0, 0))
        held = importlib.import_module("sheet")
        keys += [key_of(tmp_path / "m.py"), key_of(tmp_path / "m.py")]
    assert sys.modules.pop("sheet") is held
    assert keys[0] == keys[1] != keys[2] == keys[3]


def test_the_key_changes_with_each_thing_that_is_declared_and_with_nothing_else(tmp_path):
    def key(text):
        (tmp_path / "m.py").write_text(HEAD + text)
        return key_of(tmp_path / "m.py")

    changes = [(str(number), "20") for number in range(11, 20)]
    changes += [('"m', '"km'), ("a gain", "b"), ("Words", "b"), (" + ", " - "), (" > ", " < ")]
    changes += [("[0:1]", "[0:1:1]"), ("size=3", "size=4"), ("== 1),", "== 1, at_start=True),")]
    assert len({key(RICH), *(key(RICH.replace(*change)) for change in changes)}) == len(changes) + 1
    assert key(RICH) == key(f"{RICH}\nnoise = os.urandom(8)  # Declares nothing.")


def test_a_file_leaves_the_process_as_it_was(tmp_path, capsys):
    habits = "import sys; print('loaded'); os.chdir(HERE); sys.path.append('..')"
    (tmp_path / "m.py").write_text(CONSTANT.format(habits, 1))
    before = Path.cwd(), sys.path.copy()
    key_of(tmp_path / "m.py")
    assert (Path.cwd(), sys.path) == before
    assert not capsys.readouterr().out


def test_a_file_that_simulates_itself_is_told_to_guard_that(tmp_path):
    run = (
        "import cobond; cobond.run({'components': {'m': {'model': __file__ + ':M'}}}, stop_time=1)"
    )
    (tmp_path / "m.py").write_text(CONSTANT.format("", 1) + run)
    with pytest.raises(ModelError, match="__main__"):
        key_of(tmp_path / "m.py")


def test_a_file_runs_once_for_a_run_and_once_for_each_process_of_a_sweep(tmp_path):
    model = tmp_path / "m.py"
    model.write_text(CONSTANT.format("with open(HERE / 'log', 'a') as log: log.write('x')", 1))
    components = {"a": {"model": f"{model}:M"}, "b": {"model": f"{model}:M"}}
    options = {"step": 1, "backend": "python"}
    cobond.run({"components": components}, stop_time=1, **options)
    assert (tmp_path / "log").read_text() == "x"
    vary = {"experiment.stop_time": [1, 2, 3]}
    assert all(cobond.sweep({"components": components}, vary, workers=1, **options)["passed"])
    assert (tmp_path / "log").read_text() == "xxx"


def test_threads_get_their_own_models_and_never_move_the_working_folder(tmp_path, monkeypatch):
    for number in range(4):
        (tmp_path / str(number)).mkdir()
        (tmp_path / f"{number}/sheet.py").write_text(f"K = {number}")
        (tmp_path / f"{number}/m.py").write_text(CONSTANT.format("import sheet", "sheet.K"))
    with monkeypatch.context() as patch, ThreadPoolExecutor(4) as pool:
        patch.setattr(os, "chdir", pytest.fail)
        found = list(pool.map(value_of, [tmp_path / f"{n % 4}/m.py" for n in range(8)]))
    assert found == [0, 1, 2, 3] * 2


@pytest.mark.skipif(not FORKS, reason="workers are not forked here")
@pytest.mark.parametrize("is_model", [True, False], ids=["model file", "package"])
def test_no_worker_is_forked_while_a_thread_is_within_a_file(tmp_path, monkeypatch, is_model):
    (folder := tmp_path / "site-packages").mkdir()
    monkeypatch.syspath_prepend(folder)
    slow = "import time; (HERE / 'begun').touch(); time.sleep(0.2)"
    (folder / "slow.py").write_text(CONSTANT.format(slow, 1))

    def load():
        return key_of(folder / "slow.py") if is_model else __import__("slow").M.__name__

    with ThreadPoolExecutor(1) as pool:
        here = pool.submit(load)
        while not ((folder / "begun").exists() or here.done()):
            time.sleep(0.001)
        with closing(Worker(lambda connection: connection.send(load()))) as worker:
            assert worker.poll(20)
            assert worker.receive() == here.result()
    sys.modules.pop("slow", None)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps a working folder from deletion")
def test_a_run_needs_no_working_folder(tmp_path, monkeypatch):
    (tmp_path / "m.py").write_text(CONSTANT.format("", 1))
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    assert value_of(tmp_path / "m.py") == 1
    assert cobond.load("motor_cart").name == "motor_cart"
