import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import fmpy
import pytest

from cobond.cli import main
from cobond_fmus import BuildError, ModelError
from cobond_fmus.export import store
from cobond_fmus.export.cache import cached_fmus
from cobond_fmus.export.compiler import find_compiler
from cobond_fmus.export.store import cache_root, cached
from cobond_fmus.recipe import Recipe
from support.optional import need

MODEL = """
from pathlib import Path
from cobond_fmus import Component, Output
import factors

class Constant(Component):
    y = Output()
    equations = (y == 1 + factors.TENS + float(Path(__file__).with_name("data").read_text()),)
"""
FILL = """
import sys, time
from cobond_fmus.export.store import cached

def fill(folder):
    (folder / "first").write_text("1")
    print("filling", flush=True)
    time.sleep(float(sys.argv[1]))
    (folder / "second").write_text("2")

print((cached("test", "key", fill) / "second").read_text())
"""
USE = """
import sys
from cobond_fmus.export.store import cached

for name in sys.argv[1:]:
    cached("test", name, lambda folder: (folder / name).write_bytes(bytes(180_000)))
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("COBOND_CACHE", str(tmp_path / "mémoire à moi"))
    return cache_root()


def python(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def test_many_processes_fill_an_entry_once(root):
    printed = [process.communicate()[0] for process in [python(FILL, "0.3") for _ in range(6)]]
    assert sorted(printed) == ["2\n"] * 5 + ["filling\n2\n"]


def test_a_killed_build_leaves_nothing_that_counts(root):
    with python(FILL, "600") as victim:
        assert victim.stdout.readline() == "filling\n"
        victim.kill()
    assert python(FILL, "0").communicate()[0] == "filling\n2\n"
    assert not list(root.glob("test/*partial*"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.write_text("rigHt"),
        lambda file: file.write_text(""),
        lambda file: file.unlink(),
        lambda file: next(file.parent.glob(".*")).write_text("[1"),
        lambda file: next(file.parent.glob(".*")).write_text("[]"),
    ],
)
def test_a_damaged_entry_is_rebuilt(root, damage):
    def entry():
        return cached("test", "key", lambda folder: (folder / "file").write_text("right"))

    damage(entry() / "file")
    assert (entry() / "file").read_text() == "right"
    assert cached("test", "key", pytest.fail) == entry()


def test_a_home_that_cannot_be_written_falls_back_to_a_private_folder(tmp_path, monkeypatch):
    (tmp_path / "home").write_text("Not even root can make a folder in a file.")
    for name in ("COBOND_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert cache_root() == tmp_path / f"cobond-cache-{os.getuid()}"
    cache_root().chmod(0o777)
    with pytest.raises(BuildError, match="other users"):
        cache_root()


def test_a_change_to_a_model_its_imports_or_its_data_is_built_and_a_hit_is_cheap(root):
    need(find_compiler(), "there is no C compiler")
    folder = root.parent / "modèles d'été"
    folder.mkdir()
    recipe = Recipe(f"{folder}/model.py:Constant")

    def value(**files):
        for name, text in files.items():
            path = folder / (name if name == "data" else f"{name}.py")
            path.write_text(text)
            os.utime(path, (0, 0))  # Only the content tells the versions apart.
        (fmu,) = cached_fmus([recipe], "native")
        return fmpy.simulate_fmu(fmu, output_interval=1)["y"][-1]

    assert value(model=MODEL, factors="TENS = 10", data="100") == 111
    assert value(model=MODEL.replace("== 1", "== 2")) == 112
    assert value(factors="TENS = 20") == 122
    assert value(data="200") == 222
    hit = f"""
import sys
started = []
sys.addaudithook(lambda event, _: event == "subprocess.Popen" and started.append(event))
from cobond_fmus.export import store
from cobond_fmus.export.cache import cached_fmus
from cobond_fmus.recipe import Recipe
cached_fmus([{recipe!r}], "native")
print(started, sorted(set(sys.modules) & {{"sympy", "scipy", "pint", "numpy"}}))
"""
    assert python(hit).communicate()[0] == "[] []\n"


def test_a_link_that_is_turned_to_another_model_file_is_followed(tmp_path):
    link = tmp_path / "current.py"
    for name in ("first", "second"):
        source = f"from cobond_fmus import *\nclass A(Component):\n    {name} = Output()\n"
        (tmp_path / f"{name}.py").write_text(f"{source}    equations = ({name} == 1,)")
        link.unlink(missing_ok=True)
        link.symlink_to(f"{name}.py")
        (fmu,) = cached_fmus([Recipe(f"{link}:A")], "python")
        assert fmpy.read_model_description(fmu).outputs[0].variable.name == name


def test_a_mistake_in_a_model_file_arrives_as_a_model_error(tmp_path):
    (tmp_path / "model.py").write_text("\n1 / 0")
    with pytest.raises(ModelError, match=r"model\.py:2: ZeroDivisionError"):
        cached_fmus([Recipe(f"{tmp_path}/model.py:A")], "python")


def test_each_recipe_gets_its_own_fmu():
    turned = Recipe("Drum", takes=(("belt", "F"), ("shaft", "w")))
    plain, other, again = cached_fmus([Recipe("Drum"), turned, Recipe("Drum")], "python")
    assert plain == again
    outputs = [fmpy.read_model_description(fmu).outputs for fmu in (plain, other)]
    assert ["belt.v" in [o.variable.name for o in some] for some in outputs] == [False, True]


def test_damage_shows_in_an_entry_that_has_long_been_intact(root, monkeypatch):
    def entry():
        return cached("test", "key", lambda folder: (folder / "file").write_text("right"))

    monkeypatch.setattr(store, "_SETTLED_NANOSECONDS", 20_000_000)
    file = entry() / "file"
    time.sleep(0.03)
    entry()
    with monkeypatch.context() as patch:
        patch.setattr(store, "file_digest", pytest.fail)
        entry()
    status = file.stat()
    file.write_text("rigHt")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (entry() / "file").read_text() == "right"


def test_the_least_recently_used_go_when_the_limit_is_passed(root, monkeypatch):
    monkeypatch.setenv("COBOND_CACHE_LIMIT", "1 MB")
    mine = cached("test", "mine", lambda folder: (folder / "mine").write_bytes(bytes(200_000)))
    for names in ("ab", "c", "a", "de"):
        assert python(USE, *names).wait() == 0
    # This process still uses the oldest, and a was used again after b and c.
    assert sorted(path.name for path in root.glob("test/*/[a-z]*")) == ["a", "d", "e", "mine"]
    assert (mine / "mine").exists()
    monkeypatch.setenv("COBOND_CACHE_LIMIT", "plenty")
    with pytest.raises(BuildError, match="COBOND_CACHE_LIMIT is 'plenty'"):
        cached("test", "new", lambda folder: None)


def test_clearing_spares_what_is_in_use_and_what_is_not_cobonds(root, capsys):
    notes = root / "test" / ("0" * 32) / "notes"
    notes.parent.mkdir(parents=True)
    notes.touch()
    cached("test", "mine", lambda folder: (folder / "mine").write_bytes(bytes(100_000)))
    assert python(USE, "a", "b").wait() == 0
    assert main(["cache"]) == main(["cache", "--clear"]) == 0
    assert sorted(path.name for path in root.glob("test/*/[a-z]*")) == ["mine", "notes"]
    assert re.search(
        r"(?s)holds 0.5 MB.*Removed 0.4 MB.*0.1 MB are in use", capsys.readouterr().out
    )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports noexec")
def test_a_cache_that_is_mounted_noexec_gives_way_or_is_named(root, tmp_path, monkeypatch):
    def mount(noexec):
        def statvfs(path):
            return SimpleNamespace(f_flag=os.ST_NOEXEC * Path(path).is_relative_to(noexec))

        monkeypatch.setattr(os, "statvfs", statvfs)

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    mount(root)
    assert cache_root() == tmp_path / f"cobond-cache-{os.getuid()}"
    mount(tmp_path)
    with pytest.raises(BuildError, match=r"noexec.*Set COBOND_CACHE"):
        cache_root()
