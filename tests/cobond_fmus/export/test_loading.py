import pytest

from cobond_fmus import ModelError
from cobond_fmus.export.loading import resolve
from cobond_fmus.recipe import Recipe

MODEL = """\
from cobond_fmus import Component, Output, Parameter
from data_sheet import GAIN

class Source(Component):
    k = Parameter(GAIN)
    y = Output()
    equations = (y == k,)
"""


def write(folder, gain, model=MODEL):
    folder.mkdir(exist_ok=True)
    (folder / "data_sheet.py").write_text(f"GAIN = {gain}")
    (folder / "models.py").write_text(model)
    return f"{folder}/models.py"


def test_a_file_and_its_neighbours_are_read_afresh_and_kept_apart(tmp_path):
    for folder, gain in [("étage un", 1), ("étage un", 2), ("a:b", 3)]:
        model = resolve(Recipe(write(tmp_path / folder, gain) + ":Source"))
        assert model.parameters[0].start == gain
    assert not list(tmp_path.rglob("__pycache__"))


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        (MODEL, "Sorce", "has no Component named Sorce. Did you mean Source?"),
        (MODEL, "GAIN", "has no Component named GAIN"),
        (MODEL.replace("== k", "== kk"), "Source", "models.py:7: NameError: name 'kk'"),
        (MODEL + ")", "Source", "SyntaxError.*line 8"),
        ("raise SystemExit(0)", "Source", "models.py:1: SystemExit"),
    ],
)
def test_a_faulty_file_gets_one_message(tmp_path, text, name, message):
    with pytest.raises(ModelError, match=message):
        resolve(Recipe(f"{write(tmp_path, 1, text)}:{name}"))


def test_a_missing_file_or_library_model_is_named(tmp_path):
    with pytest.raises(ModelError, match=r"absent\.py cannot be read"):
        resolve(Recipe(f"{tmp_path}/absent.py:Source"))
    with pytest.raises(ModelError, match=r"no model Windng\. Did you mean Winding\?"):
        resolve(Recipe("Windng"))
