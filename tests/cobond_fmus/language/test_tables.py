"""Tables of one to three dimensions, against SciPy and against polynomials."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline, RegularGridInterpolator

import cobond
from cobond_fmus import Column, Component, Input, ListParameter, ModelError, Output, interpolate
from cobond_fmus.language import model_of
from support.both import scenario_of, solutions
from support.native import Instance

A, B, C = [0, 0.3, 1, 1.2, 2], [-1, 0.1, 0.4, 1], [0, 0.5, 3]
VALUES = np.random.default_rng(1).uniform(-1, 1, (5, 4, 3))


def cubic(a, b, c):
    return a**3 * b - 2 * a * b**3 * c**2 + c


CUBIC = cubic(*np.meshgrid(A, B, C, indexing="ij"))


@pytest.mark.parametrize("backend", ["native", "python"])
def test_tables_agree_with_scipy_and_hold_their_ends(tmp_path, backend):
    body = f"""
a, b, c = ListParameter({A}), ListParameter({B}), ListParameter({C})
line, plane = ListParameter({VALUES[:, 0, 0].tolist()}), ListParameter({VALUES[..., 0].tolist()})
cube, cubic = ListParameter({VALUES.tolist()}), ListParameter({CUBIC.tolist()})
x = State(-0.2)
y1, y2, y3, y4, root = Output(), Output(), Output(), Output(), Output()
_point = (x, 1.2 * sin(3 * x), x**2)
equations = (
    der(x) == 1,
    y1 == interpolate(x, a, line, smooth=True),
    y2 == interpolate(_point[:2], (a, b), plane),
    y3 == interpolate(_point, (a, b, c), cube),
    y4 == interpolate(_point, (a, b, c), cubic, smooth=True),
    x == 20 * root + interpolate((root, 0.2), (a, b), plane, smooth=False),
)"""
    for found in solutions(scenario_of(tmp_path, body), backend, stop_time=2.5):
        x = found["part.x"]
        point = np.c_[x.clip(0, 2), (1.2 * np.sin(3 * x)).clip(-1, 1), (x**2).clip(0, 3)]
        plane = RegularGridInterpolator((A, B), VALUES[..., 0])
        expected = (
            CubicSpline(A, VALUES[:, 0, 0])(point[:, 0]),
            plane(point[:, :2]),
            RegularGridInterpolator((A, B, C), VALUES)(point),
            cubic(*point.T),
        )
        for n, values in enumerate(expected, 1):
            assert_allclose(found[f"part.y{n}"], values, atol=2e-5)
        root = found["part.root"]
        assert_allclose(20 * root + plane(np.c_[root.clip(0, 2), 0 * x + 0.2]), x, atol=2e-5)


class Map(Component):
    speeds = ListParameter(A, "km/s")
    loads = ListParameter(B, "1")
    values = ListParameter(CUBIC[..., 1], "kW")
    v, load, P = Input(700.0, "m/s"), Input(0.2, "1"), Output("W")
    equations = (P == interpolate((v, load), (speeds, loads), values, smooth=True),)


def test_a_smooth_table_has_the_slopes_of_its_polynomial_in_any_unit():
    fmu = Instance(Map).start()
    assert fmu["P"] == pytest.approx(1e3 * cubic(0.7, 0.2, 0.5))
    slopes = [
        fmu.fmu.getDirectionalDerivative([fmu.references["P"]], [fmu.references[name]], [1.0])[0]
        for name in ("v", "load")
    ]
    assert slopes == pytest.approx([3 * 0.49 * 0.2 - 0.5 * 0.008, 1e3 * (0.343 - 1.05 * 0.04)])


def test_a_table_comes_from_a_file_in_its_units_and_follows_its_edits(tmp_path):
    rows = "speed [km/h],T [degC],force\n36,20,3\n0,0,0\n0,20,1\n36,0,2\n"
    (tmp_path / "map.csv").write_text(f"# A comment\n{rows}")
    (tmp_path / "other.csv").write_text("F\n8\n8\n8\n8\n")
    body = """
speeds = ListParameter(Column("map.csv", "speed"), "m/s")
temperatures = ListParameter(Column("map.csv", "T"), "K")
forces = ListParameter(Column("map.csv", "force"), "N")
F = Output("N")
_point = (constant(5, "m/s"), constant(278.15, "K"))
equations = (F == interpolate(_point, (speeds, temperatures), forces),)"""

    def force(**parameters):
        scenario = scenario_of(tmp_path, body, parameters=parameters)
        return cobond.run(scenario, stop_time=1)["part.F"][-1]

    other = {"file": str(tmp_path / "other.csv"), "column": "F"}
    assert force() == pytest.approx(1.25)
    assert force(forces=other) == pytest.approx(8)
    (tmp_path / "other.csv").write_text("F\n9\n9\n9\n9\n")
    assert force(forces=other) == pytest.approx(9)
    nested = {"speeds": [0, 10], "temperatures": [273.15, 283.15], "forces": [[0, 0], [0, 4]]}
    assert force(**nested) == pytest.approx(1)


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        (
            {"values": CUBIC[..., 1].T},
            "speeds has 5 values, loads has 4 values and values has 4 by 5",
        ),
        ({"values": CUBIC[..., 1].ravel()}, "values is a plain list"),
        ({"values": [[1, 2], [3]]}, "differ in length"),
        ({"loads": [0, 1, 1, 2]}, "value 3 of loads is not above"),
        (
            {"speeds": [0, 0, 1], "loads": [0, 1, 0], "values": [1, 2, 3]},
            "0 values at speeds = 1, loads = 1",
        ),
    ],
)
def test_a_table_of_the_wrong_shape_is_refused(tables, words):
    with pytest.raises(ModelError, match=words):
        model_of(Map, tables=tables)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("v;F\n1;2\n", "needs one column named v"),
        ("v\n1,5\n", r"bad.csv:2: `1,5` gives no number"),
        ("v,F\n1,2\n,3\n", r"bad.csv:3"),
        ("v [kg]\n1\n", "cannot be converted to m/s"),
        ("v\n", "has no values"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, words):
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(ModelError, match=words):
        ListParameter(Column(str(tmp_path / "bad.csv"), "v"), "m/s")
