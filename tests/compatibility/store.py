"""Stores what a release writes and what it offers, for later versions to be tested against.

Run it once, with the release installed: `python tests/compatibility/store.py`. It reads the files
in VERSION/written, as a user would write them, and fills VERSION/stored. It also lists the
public names in VERSION/modules.json, and describes them in VERSION/interface.json.

To keep the files small and portable, these differ from what the release wrote:

- FMUs have no binaries, and the Python FMU lacks its copy of pythonfmu3.
- HTML pages and the starter's JSON Schema are left out.
- The paths in JSON files are relative.
"""

import contextlib
import importlib
import io
import json
import re
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import cobond
from cobond.cli import main

sys.path.insert(0, str(Path(__file__).parents[1]))
from compatibility import interface

RELEASE = Path(__file__).resolve().parent / cobond.__version__
MODULES = (
    "cobond",
    "cobond.coupling.parts",
    "cobond.coupling.schemes",
    "cobond.coupling.control",
    "cobond.coupling.predictors",
    "cobond.coupling.acceleration",
    "cobond_fmus",
    "cobond_fmus.library.kinematics",
)


def stripped(archive: bytes) -> bytes:
    """An FMU, or an SSP of FMUs, without binaries and without the files of pythonfmu3."""
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(packed, "w") as new:
        for entry in old.infolist():
            if not re.search("^binaries/|/wrapper/|/licenses/", entry.filename):
                content = old.read(entry)
                is_fmu = entry.filename.endswith(".fmu")
                new.writestr(entry, stripped(content) if is_fmu else content)
    return packed.getvalue()


def interrupt_halfway(share_done):
    if share_done >= 0.5:
        raise KeyboardInterrupt


def write_files():
    for command in (
        "new starter",
        "test heater.toml --accept",
        "compare heater.toml --out result",
        "export heater.toml --out heater.ssp",
        "export heater.toml --out heater.fmu",
        "isolate heater.toml block --out replay",
        "build ThermalNode --backend python --out python",
    ):
        assert main(command.split()) == 0, command
    # Before the sweeps, whose journals hold a hash of the FMU.
    for path in [*Path().rglob("*.fmu"), Path("heater.ssp")]:
        path.write_bytes(stripped(path.read_bytes()))
    resistances = [10, 20, 40, 80]
    cobond.sweep("heater.toml", {"resistance": resistances}, out="sweep")
    with contextlib.suppress(KeyboardInterrupt):
        vary = {"system.heater.R": resistances}
        cobond.sweep("exported.toml", vary, out="half-sweep", workers=1, progress=interrupt_halfway)


def words_of_the_manual():
    """Those in its code, whether in a block or in a line."""
    docs = Path(cobond.__file__).parents[2] / "docs"
    text = "".join(page.read_text(encoding="utf-8") for page in docs.glob("*.md"))
    return set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`.*?`", text, re.DOTALL))))


def public_names(module):
    """Its `__all__`, or else what it defines itself."""
    found = vars(importlib.import_module(module))
    own = [name for name, value in found.items() if getattr(value, "__module__", "") == module]
    return found.get("__all__") or interface.public([*own, *found.get("__annotations__", ())])


def write_interface():
    """Outside cobond.coupling, only attributes and methods that the manual names are promised."""
    modules = {module: public_names(module) for module in MODULES}
    described, in_manual = interface.describe(modules), words_of_the_manual()
    for name, entry in list(described.items()):
        if "attributes" in entry and not name.startswith("cobond.coupling."):
            for attribute in set(entry["attributes"]) - in_manual:
                entry["attributes"].remove(attribute)
                described.pop(f"{name}.{attribute}", None)
    for file, content in {"modules.json": modules, "interface.json": described}.items():
        lines = [f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in content.items()]
        (RELEASE / file).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def store():
    written = [path.name for path in (RELEASE / "written").iterdir()]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(RELEASE / "written", folder, dirs_exist_ok=True)
        write_files()
        for path in Path().rglob("*.json"):
            path.write_bytes(path.read_bytes().replace(f"{Path.cwd()}/".encode(), b""))
        left_out = shutil.ignore_patterns("*.html", "*.schema.json", "__pycache__")
        shutil.copytree(folder, RELEASE / "stored", ignore=left_out)
        for name in written:
            (RELEASE / "stored" / name).unlink()
        write_interface()


if __name__ == "__main__":
    store()
