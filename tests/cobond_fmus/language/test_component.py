"""Mistakes are caught when a class is defined, and the message quotes them."""

import math
import subprocess
import sys
import textwrap

import pytest

import cobond_fmus
from cobond_fmus import Component, Equations, Input, ModelError, Output, Parameter, State, der
from cobond_fmus.language import model_of
from cobond_fmus.library import Mass, Winding
from support.evaluation import evaluate

HEAD = """\
class Part(Component):
    m = Parameter(1.0, "kg")
    F = Input(0.0, "N")
    v = State(0.0, "m/s")
    a = Output("m/s^2")
"""
SOUND = "equations = (m * a == F, der(v) == a)\n"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "equations = (m * v == F, der(v) == a)",
            "part.py:6: Part, in `m * v == F`: the units disagree: "
            "`m * v` is in N*s, but `F` is in N",
        ),
        ("equations = (m * a == F + 1, der(v) == a)", "`F` is in N, but `1` is dimensionless"),
        ("equations = (m * a == F * sin(v), der(v) == a)", "`v` is in m*s^-1, but must be dimen"),
        ("equations = (m * a == F**(v / v), der(v) == a)", "`F` is in N, but must be dimen"),
        ("equations = (a == where(v > F, a, 0), der(v) == a)", "but `F` is in N"),
        ("equations = (a == where(v > 0, a, F), der(v) == a)", "but `F` is in N"),
        ("equations = (m * a == F,)", "no equation gives der(v)"),
        ("equations = (der(v) == a,)", "too few equations for a, der(v)"),
        (
            "equations = (m * a == F, der(v) == a, a == 0)",
            "`m * a == F`, `a == 0` are too many equations for a",
        ),
        ("equations = (m * a == F, v == 0)", "nothing left to solve for in `v == 0`, and no eq"),
        ("equations = (m * a == F, der(v))", "entry 2 of `equations` is `der(v)`"),
        ("equations = (m * a == F, 1 == 1)", "entry 2 of `equations` is `True`"),
        ("if m * a == F: pass", "part.py:6: `m * a == F` has no truth value"),
        ("y = a if v > 0 else -a", "`v > 0` has no truth value"),
        ("y = max(v, 0)", "maximum(a, b)"),
        ("y = a == der(v) == F / m", "`a == der(v)` has no truth value"),
        ("y = math.sin(v)", "Import sin, exp, sqrt and their kin from cobond_fmus"),
        ("y = v ^ 2", "Write **"),
        ("y = v != 0", "Use < or >"),
        ("y = v * (v > 0)", "where(condition, 1, 0)"),
        ("y = v * math.nan", "`nan` is not a quantity"),
        ("y = where(v == 0, 1, 2)", "`v == 0` is not a condition"),
        ("y = der(a)", "der(a) needs a State"),
        ("a = F / m", "a is already declared"),
        (SOUND + SOUND, "`equations` is set twice"),
        ("equations = (Parameter(1.0, 'kg') * a == F, der(v) == a)", "is not declared in this"),
        ("equations = (Mass.m * a == F, der(v) == a)", "`m` is not declared in this class"),
        ("equations = (m * a == F, after(v) == v)", "only exists in an update"),
        (SOUND + "energy = m * v", "`m * v` is in N*s, but must be in J"),
        (SOUND + "dissipation = F", "must be in W"),
        (SOUND + "dissipated = F * v", "Rename it to `dissipation`"),
        (SOUND + "energy = Output('J')", "the name energy is reserved"),
        (SOUND + "events = (When(v > 0, after(v) == a),)", "`after(v)` is in m*s^-1"),
        (SOUND + "events = (When(v > 0, v == 0),)", "`v == 0` is not an update"),
        (SOUND + "events = (When(v > 0, after(a) == 0),)", "needs a State or a Discrete"),
        (SOUND + "events = (When(v > 0, after(v) == after(v)),)", "before the event has set it"),
        (SOUND + "events = (When(v > 0, after(v) == 0, after(v) == v),)", "sets after(v) twice"),
        (SOUND + "event = (When(v > 0, after(v) == 0),)", "List it in `events`"),
        (SOUND + "events = (Every(v / a, after(v) == 0),)", "`v / a` can change"),
        (SOUND + "events = (Every(m, after(v) == 0),)", "must be in s"),
        (SOUND + "events = (Every(constant(0, 's'), after(v) == 0),)", "must be above zero"),
        ("T = Parameter(20.0, 'degC')", "Declare the variable in K"),
        ("x = Parameter(1.0, 'metrz')", "part.py:6: 'metrz' is not a known unit"),
        ("x = Parameter('m', 1.0)", "`'m'` is not a finite number"),
        ("x = Parameter(0.0, 'm', above=0)", "breaks its own limit above=0"),
        ("port = Electrical(takes='v')", "Electrical ports cannot take 'v'. Choose 'u' or 'i'"),
    ],
)
def test_a_mistake_is_refused_and_quoted(body, message):
    code = compile(HEAD + textwrap.indent(body, "    "), "part.py", "exec")
    names = {name: getattr(cobond_fmus, name) for name in cobond_fmus.__all__}
    with pytest.raises(ModelError) as refusal:
        exec(code, names | {"math": math, "Mass": Mass})
    assert message in str(refusal.value)


def test_equations_are_kept_as_they_were_written():
    assert model_of(Winding).equations[:3] == (
        "R == R0 * (1 + alpha * (heat.T - T0))",
        "P == R * i**2",
        "L * der(i) == supply.u - R * i - emf.u",
    )


def test_a_subclass_replaces_a_parameter_in_inherited_equations_and_adds_its_own():
    class Heavy(Mass):
        m = Parameter(2.0, "t")
        p = Output("kg*m/s")
        equations = (*Mass.equations, p == m * Mass.v)

    values = evaluate(model_of(Heavy), {"flange.F": 500.0, "v": 3.0})
    assert (values["der(v)"], values["p"]) == (0.25, 6000.0)
    assert evaluate(model_of(Mass), {"flange.F": 500.0})["der(v)"] == 500.0


def test_a_subclass_turns_a_parameter_into_an_input():
    class Tilting(Mass):
        g = Input(2.0, "m/s^2")

    assert [variable.name for variable in model_of(Tilting).inputs] == ["g", "flange.F"]


def test_inherited_equations_are_checked_against_what_a_subclass_replaces():
    with pytest.raises(ModelError, match="the units disagree"):
        type("Wrong", (Mass,), {"m": Parameter(1.0, "m")})
    with pytest.raises(ModelError, match="hides an inherited declaration"):
        type("Wrong", (Mass,), {"m": 5.0})
    with pytest.raises(ModelError, match="x is now a Parameter, but is used as a State"):
        type("Wrong", (Mass,), {"x": Parameter(1.0, "m")})


def test_a_partial_base_is_completed_by_its_subclass_but_cannot_be_solved():
    class Base(Component, partial=True):
        x = State(2.0, None)
        rate = Output(None)
        equations: Equations = (der(x) == rate,)

    class Decay(Base):
        equations = (*Base.equations, Base.rate == -Base.x)

    assert evaluate(model_of(Decay))["der(x)"] == -2
    with pytest.raises(ModelError, match="too few equations for rate"):
        model_of(Base)


def test_a_unit_of_temperature_difference_marks_its_variable_as_one():
    class Thermostat(Component):
        band = Parameter(2.0, "delta_degC")
        setpoint = Parameter(293.15, "K")

    assert [parameter.difference for parameter in model_of(Thermostat).parameters] == [True, False]


def test_listing_the_library_imports_nothing_heavy():
    code = (
        "import sys, cobond_fmus.recipe, cobond_fmus.library, cobond_fmus.language.units;"
        "heavy = {'sympy', 'pint', 'scipy', 'numpy', 'cobond_fmus.language.terms'};"
        "print(sorted(heavy & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
