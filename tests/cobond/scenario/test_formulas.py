import math

import pytest

from cobond import InputError
from cobond.scenario.formulas import parse_formula


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("12 * sin(2 * pi * 0.3 * t)", lambda t: 12 * math.sin(2 * math.pi * 0.3 * t)),
        ("1 - 2 * t ^ 2", lambda t: 1 - 2 * t**2),
        ("-t^2", lambda t: -(t**2)),
        ("2^3^t", lambda t: 2 ** (3**t)),
        ("(t - 2) % 0.75 + t // 0.5", lambda t: (t - 2) % 0.75 + t // 0.5),
        ("5 if 1 <= t < 2 else -1", lambda t: 5 if 1 <= t < 2 else -1),
        ("(t > 1) + 2 * (t >= 1) + 4 * (t != 1)", lambda t: (t > 1) + 2 * (t >= 1) + 4 * (t != 1)),
        ("not t < 1 and t < 2 or t == 0", lambda t: (not t < 1 and t < 2) or t == 0),
        ("clip(t, 0.5, 1.5) + ceil(t)", lambda t: min(max(t, 0.5), 1.5) + math.ceil(t)),
        ("max(t, 1, 3 - t) + atan2(t, 2)", lambda t: max(t, 1, 3 - t) + math.atan2(t, 2)),
        ("where(t > 0, 1 / t, 0)", lambda t: 1 / t if t else 0),
        ("$gain * exp(-t / $tau)", lambda t: 3 * math.exp(-t / 0.25)),
    ],
)
def test_a_formula_means_what_it_does_on_paper(text, meaning):
    formula = parse_formula(text, {"gain": 3, "tau": "250 ms"})
    for time in (0.0, 0.3, 1.0, 1.7, 2.0):
        assert formula(time) == pytest.approx(float(meaning(time)), rel=1e-14)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sine(t)", "Did you mean sin"),
        ("sin(t, 1)", "takes 1 argument"),
        ("2 t", "no formula"),
        ("", "no formula"),
        ("1,5 * t", "decimal point"),
        ("x + 1", "does not know 'x'"),
        ("gain * t", r"Write \$gain"),
        ("$gian * t", "Did you mean gain"),
        ("[t for t in (1, 2)]", "not allowed"),
        ("1e999", "not a finite"),
        pytest.param("t+" * 6000 + "t", "longer than", id="long"),
        pytest.param("-" * 9000 + "t", "nests more than", id="deep"),
        pytest.param("t+(" * 150 + "t" + ")" * 150, "open terms", id="stack"),
        pytest.param("(0<" * 40 + "t" + "<1)" * 40, "too long", id="doubling"),
    ],
)
def test_a_bad_formula_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_formula(text, {"gain": 3})


def test_a_formula_is_not_run_as_python(tmp_path):
    witness = tmp_path / "witness"
    with pytest.raises(InputError, match="no function"):
        parse_formula(f"open(1 + 1) + open({str(witness)!r}, 'w')")
    with pytest.raises(InputError):
        parse_formula(f"open({str(witness)!r}, 'w')")
    assert not witness.exists()


def test_a_huge_power_is_not_computed():
    assert math.isnan(parse_formula("9^9^9^9")(0))
