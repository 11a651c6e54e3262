from pathlib import Path

import fmpy
import pytest
from fmpy.validation import validate_fmu
from lxml import etree

from cobond_fmus import library
from cobond_fmus.export.description import description_files
from cobond_fmus.language import model_of
from support import native_models as models

SCHEMAS = Path(fmpy.__file__).parent / "schema/fmi3"


def described(folder, component, backend="native", fmi=3):
    files = description_files(model_of(component), backend, fmi)
    (folder / "modelDescription.xml").write_bytes(files["modelDescription.xml"])
    return {Path(name).stem: etree.fromstring(content) for name, content in files.items()}


@pytest.mark.parametrize("backend", ["native", "python"])
@pytest.mark.parametrize("fmi", [2, 3])
def test_the_library_validates(tmp_path, backend, fmi):
    varied = ("Winding", "Drum", "Step", "SampledPID", "EndStop", "Lookup")
    for name in library.NAMES if (backend, fmi) == ("native", 3) else varied:
        described(tmp_path, getattr(library, name), backend, fmi)
        assert validate_fmu(str(tmp_path)) == [], name


def test_ports_and_sources_are_described_by_the_schemas(tmp_path):
    files = described(tmp_path, library.Winding)
    etree.XMLSchema(file=SCHEMAS / "fmi3BuildDescription.xsd").assertValid(
        files["buildDescription"]
    )
    terminals = files["terminalsAndIcons"]
    etree.XMLSchema(file=SCHEMAS / "fmi3TerminalsAndIcons.xsd").assertValid(terminals)
    heat = terminals.find(".//Terminal[@name='heat']")
    assert heat.get("terminalKind") == "org.cobond.Thermal"
    assert [m.values() for m in heat] == [["heat.T", "T", "signal"], ["heat.Phi", "Phi", "inflow"]]


@pytest.mark.parametrize("fmi", [2, 3])
@pytest.mark.parametrize(
    ("component", "expected"),
    [
        (library.Winding, {"i": [], "supply.i": [], "R": ["heat.T"], "heat.Phi": ["heat.T"]}),
        (models.Diode, {"z": ["u"], "w": ["floor"], "q": []}),
        (models.Comparator, {"y": ["u"], "count": []}),
    ],
)
def test_outputs_list_the_inputs_that_they_really_depend_on(tmp_path, fmi, component, expected):
    described(tmp_path, component, fmi=fmi)
    found = {
        output.variable.name: [v.name for v in output.dependencies if v.causality == "input"]
        for output in fmpy.read_model_description(tmp_path).outputs
    }
    assert {name: found[name] for name in expected} == expected


def test_only_what_stands_still_between_events_is_discrete(tmp_path):
    for component, expected in ((library.Step, "discrete"), (models.Comparator, "continuous")):
        root = described(tmp_path, component)["modelDescription"]
        assert root.find(".//Float64[@name='y']").get("variability") == expected


def test_units_and_exclusive_limits_are_given(tmp_path):
    root = described(tmp_path, library.Winding)["modelDescription"]
    for name, base in (
        ("L", {"kg": "1", "m": "2", "s": "-2", "A": "-2"}),
        ("der(i)", {"s": "-1", "A": "1"}),
    ):
        unit = root.find(f".//Float64[@name='{name}']").get("unit")
        assert root.find(f".//Unit[@name='{unit}']/BaseUnit").attrib == base
    assert root.find(".//Cobond/Limit[@variable='L']").get("above") == "0.0"
