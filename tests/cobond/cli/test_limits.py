"""Past a limit, or out of room, a command ends with one clear line and loses nothing."""

import errno
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import cobond
from cobond.cli import main
from support import heating

resource = pytest.importorskip("resource")


@pytest.fixture(autouse=True)
def _beside_earlier_results(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    heating.write(tmp_path)
    assert main(["run", "block.toml", "--out", "out"]) == 0
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    yield
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


RUN = ("run", "block.toml", "--out", "out")


def capped(limits, *words, **environment):
    def cap():
        for kind, most in limits.items():
            resource.setrlimit(kind, (most, most))

    command = [sys.executable, "-B", "-m", "cobond", *words]
    done = subprocess.run(
        command, preexec_fn=cap, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.stderr.count("\n") == 1, done.stderr
    return done.returncode, done.stderr


def feeding(**keys):
    entry = ", ".join(f"{key} = {json.dumps(value)}" for key, value in keys.items())
    Path("block.toml").write_text(heating.TOML.replace('"5 W"', f"{{ {entry} }}"))


def sparse(name, size):
    with Path(name).open("ab") as file:
        file.truncate(size)


def many_components():
    heating.write(Path(), "".join(f'[components.g{n}]\nmodel = "Gain"\n' for n in range(10_000)))


def large_table():
    sparse("big.csv", 2**40)
    feeding(table="big.csv")


def long_table():
    Path("long.csv").write_text("t,u\n" + "0,1\n" * 11_000_000)
    feeding(table="long.csv")


@pytest.mark.parametrize(
    ("spoil", "flags", "words"),
    [
        (None, ["--output-interval", "1e-9"], "over 1,000,000,000 rows"),
        (None, ["--step", "1e-13"], "over 10,000,000,000,000 steps"),
        (many_components, [], "more than 10,000 components"),
        (lambda: sparse("block.toml", 2**40), [], "16 MB"),
        (large_table, [], "512 MB"),
        (long_table, [], "more than 10,000,000 rows"),
        (lambda: feeding(formula="t+" * 10**6 + "t"), [], "longer than 10000"),
        (lambda: feeding(formula="-" * 9000 + "t"), [], "more than 200 deep"),
        (lambda: feeding(formula="9^9^9^9"), [], "huge power"),
    ],
)
def test_past_a_limit_comes_a_refusal_within_caps_on_memory_and_time(spoil, flags, words):
    if spoil:
        spoil()
    status, message = capped({resource.RLIMIT_DATA: 2**30, resource.RLIMIT_CPU: 20}, *RUN, *flags)
    assert status == 2
    assert words in message


@pytest.mark.parametrize(("room", "is_cold"), [(0, False), (20_000, False), (0, True)])
def test_no_room_for_scratch_files_or_the_cache_is_no_failed_check(room, is_cold, tmp_path):
    cache = {"COBOND_CACHE": str(tmp_path / "cache")} if is_cold else {}
    status, message = capped({resource.RLIMIT_FSIZE: room}, *RUN, **cache)
    assert status == 3
    assert "Make room" in message


@pytest.mark.parametrize(
    ("room", "is_cold", "words"),
    [
        pytest.param(1000, True, RUN, id="trying the compiler"),
        pytest.param(20_000, False, RUN, id="building in another process"),
        pytest.param(20_000, False, ("build", "Drum"), id="building in this process"),
        pytest.param(20_000, False, ("run", "large.fmu"), id="unpacking"),
    ],
)
def test_no_room_for_an_fmu_is_no_bad_input(room, is_cold, words, tmp_path):
    with zipfile.ZipFile("large.fmu", "w") as archive:
        archive.writestr("modelDescription.xml", " " * 30_000)
    for model in tmp_path.glob("*.py"):
        model.write_text(f"{model.read_text()}# Edited, and so built again.\n")
    cache = {"COBOND_CACHE": str(tmp_path / "cache")} if is_cold else {}
    status, message = capped({resource.RLIMIT_FSIZE: room}, *words, **cache)
    assert status == 3
    assert "Make room" in message


@pytest.mark.parametrize(
    "words", [["build", "Drum", "--out", "x.fmu"], ["export", "block.toml", "--out", "x.ssp"]]
)
def test_no_room_for_the_file_that_was_asked_for_names_it(words, monkeypatch, capfd):
    replace = Path.replace

    def refuse(draft, path):
        if Path(path).name == words[-1]:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", refuse)
    assert main(words) == 3
    assert f"cannot write {words[-1]}" in capfd.readouterr().err


@pytest.mark.parametrize("words", [["new", "x"], ["isolate", "block.toml", "block", "--out", "x"]])
def test_after_a_full_disk_nothing_is_in_the_way_of_the_next_try(words, monkeypatch):
    open_file = Path.open

    def fill_up(path, *arguments, **options):
        if path.parent.name == "x" and any(path.parent.iterdir()):
            raise OSError(errno.ENOSPC, "No space left on device")
        return open_file(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", fill_up)
        assert main(words) in (2, 3)
    assert main(words) == 0


def test_bad_input_stays_so_while_the_caller_handles_a_full_disk():
    try:
        raise OSError(errno.ENOSPC, "No space left on device")
    except OSError:
        with pytest.raises(cobond.InputError, match="no example"):
            cobond.run("missing")
