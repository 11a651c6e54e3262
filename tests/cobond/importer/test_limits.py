"""Archives and XML that are damaged or beyond the limits get a typed refusal, cheaply."""

import os
import random
import re
import stat
import subprocess
import sys
import zipfile
from contextlib import suppress

import pytest

import cobond
from cobond.importer import archive, open_fmu
from support.foreign import lag, oscillator, passer, zipped

_EMPTY = (
    '<fmiModelDescription fmiVersion="3.0" modelName="{name}">'
    '<CoSimulation modelIdentifier="m"/>{inside}</fmiModelDescription>'
)


def described(name="m", inside=""):
    return _EMPTY.format(name=name, inside=inside)


def packed(path, entries, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as file:
        for name, data in {"modelDescription.xml": described(), **entries}.items():
            file.writestr(name, data)
    return path


def link(name):
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


def refusal_in_little_memory(path):
    script = (
        "import resource, sys, pathlib, cobond\n"
        "resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))\n"
        "resource.setrlimit(resource.RLIMIT_CPU, (20, 20))\n"
        "from cobond.importer import open_fmu\n"
        "try: open_fmu(pathlib.Path(sys.argv[1]))\n"
        "except cobond.InputError as error: print(error)"
    )
    pytest.importorskip("resource")
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "name", ["../out.txt", "a/../../out.txt", "..\\out.txt", "C:/out", "{}/out"]
)
def test_an_entry_cannot_leave_the_folder(tmp_path, name):
    fmu = packed(tmp_path / "m.fmu", {name.format(tmp_path): "x"})
    (tmp_path / "into").mkdir()
    with pytest.raises(cobond.InputError, match="outside its folder"):
        archive.unpack(fmu, tmp_path / "into")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["into", "m.fmu"]


@pytest.mark.parametrize("target", ["..", "{}"])
def test_nothing_is_written_through_a_link_that_leaves_the_folder(tmp_path, target):
    fmu = packed(tmp_path / "m.fmu", {link("door"): target.format(tmp_path), "door/out": "x"})
    with pytest.raises(cobond.InputError, match="is a link to"):
        archive.unpack(fmu, tmp_path / "into")
    assert not (tmp_path / "out").exists()


def test_links_and_execute_bits_within_the_folder_are_kept(tmp_path):
    tool = zipfile.ZipInfo("resources/tool.1")
    tool.external_attr = (stat.S_IFREG | 0o755) << 16
    fmu = open_fmu(packed(tmp_path / "m.fmu", {tool: "x", link("resources/tool"): "tool.1"}))
    assert (fmu.folder / "resources" / "tool").stat().st_mode & stat.S_IXUSR


def test_an_archive_that_swells_too_much_is_refused(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "m.fmu", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file,
        file.open("zeros", "w") as entry,
    ):
        for _ in range(300):
            entry.write(bytes(1 << 20))
    assert "would unpack to 300 MiB" in refusal_in_little_memory(tmp_path / "m.fmu")


@pytest.mark.parametrize(
    ("entries", "method", "said"),
    [
        ({}, zipfile.ZIP_BZIP2, "not packed by the deflate method"),
        ({"a/" * 200 + "b": ""}, zipfile.ZIP_STORED, "nested beyond the limit of 100"),
        ({f"{n}/{'a/' * 90}b": "" for n in range(1200)}, zipfile.ZIP_STORED, "100,000 entries"),
    ],
)
def test_an_archive_past_a_limit_is_refused(tmp_path, entries, method, said):
    assert said in refusal_in_little_memory(packed(tmp_path / "m.fmu", entries, method))


def laughs():
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    return f'<!DOCTYPE d [<!ENTITY e0 "ha">{entities}]>' + described("&e12;")


@pytest.mark.parametrize(
    "file",
    [
        "modelDescription.xml",
        "sources/buildDescription.xml",
        "terminalsAndIcons/terminalsAndIcons.xml",
    ],
)
def test_entities_are_refused_in_every_xml_file(tmp_path, file):
    assert "entit" in refusal_in_little_memory(packed(tmp_path / "m.fmu", {file: laughs()}))


def test_an_external_entity_is_not_read(tmp_path):
    (tmp_path / "note.txt").write_text("private")
    declaration = f'<!DOCTYPE d [<!ENTITY e SYSTEM "{(tmp_path / "note.txt").as_uri()}">]>'
    entries = {"modelDescription.xml": declaration + described(inside="&e;")}
    with pytest.raises(cobond.InputError, match="declares XML entities"):
        open_fmu(packed(tmp_path / "m.fmu", entries))


@pytest.mark.parametrize(
    ("opening", "closing", "count", "said"),
    [("<a>", "</a>", 5000, "depth"), ("<a/>", "", 10_000_001, "10,000,000 tags")],
)
def test_xml_that_is_too_deep_or_too_wide_is_refused(tmp_path, opening, closing, count, said):
    text = described(inside=opening * count + closing * count)
    (tmp_path / "modelDescription.xml").write_text(text)
    assert said in refusal_in_little_memory(tmp_path)


def test_xml_that_is_too_large_is_refused_unread(tmp_path):
    with (tmp_path / "modelDescription.xml").open("wb") as file:
        file.truncate(archive.MAX_XML_BYTES + 1)
    assert "larger than the limit of 256 MiB" in refusal_in_little_memory(tmp_path)


def test_a_damaged_archive_opens_or_gets_a_typed_error(tmp_path):
    data, dice, refused = zipped(lag(tmp_path / "m", 2)).read_bytes(), random.Random(1), 0
    for number in range(200):
        damaged = bytearray(data)
        # The directory is at the end.
        damaged[-1 - int(len(data) * dice.random() ** 4)] = dice.randrange(256)
        (tmp_path / "d.fmu").write_bytes(damaged)
        try:
            archive.unpack(tmp_path / "d.fmu", tmp_path / str(number))
        except cobond.InputError:
            refused += 1
    assert refused > 50


@pytest.mark.parametrize("make", [passer, lambda f: oscillator(f, 2), lambda f: lag(f, 1)])
def test_a_damaged_description_is_inspected_or_gets_a_typed_error(tmp_path, monkeypatch, make):
    monkeypatch.setattr("cobond.importer.opening._MAX_VALIDATED_VARIABLES", 0)
    description = make(tmp_path / "m") / "modelDescription.xml"
    text, dice, inspected = description.read_text(), random.Random(1), 0
    attributes = list(re.finditer(r'(\w+)="[^"]*"', text))
    values = ["", "-1", "nan", "1e999", "99999999999999999999", "x", "input", "3", None]
    for _ in range(150):
        found, value = dice.choice(attributes), dice.choice(values)
        new = "" if value is None else f'{found[1]}="{value}"'
        description.write_text(text[: found.start()] + new + text[found.end() :])
        with suppress(cobond.InputError):
            inspected += bool(cobond.inspect(description.parent).fmus)
    assert 30 < inspected < 150


def test_an_archive_that_is_replaced_is_read_again_even_at_the_same_size_and_time(tmp_path):
    path = tmp_path / "m.fmu"
    for name in ("first", "other", "first"):
        packed(path, {"modelDescription.xml": described(name)}, zipfile.ZIP_STORED)
        os.utime(path, (0, 0))
        assert open_fmu(path).name == name


def test_archives_in_a_folder_for_bytecode_are_told_apart(tmp_path):
    (folder := tmp_path / "__pycache__").mkdir()
    for name in ("first", "other"):
        path = packed(folder / f"{name}.fmu", {"modelDescription.xml": described(name)})
        assert open_fmu(path).name == name
