"""Each mistake gets one message with its place, its fault and a remedy, and changes nothing."""

import pytest

import cobond
from cobond.cli import main

MOTOR_CART = cobond.examples()["motor_cart"].read_text(encoding="utf-8")


@pytest.fixture
def refusal(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def refuse(*flags, edits=()):
        text = MOTOR_CART
        for old, new in edits:
            assert old in text
            text = text.replace(old, new, 1)
        (tmp_path / "drive.toml").write_text(text, encoding="utf-8")
        status = main(["run", "drive.toml", *flags])
        out, message = capfd.readouterr()
        assert (status, out, message.count("\n")) == (2, "", 1), message
        assert not (tmp_path / "results").exists()
        return message

    return refuse


@pytest.mark.parametrize(
    ("old", "new", "parts"),
    [
        ("stop_time", "stop_tme", ["experiment.stop_tme", "unknown key", "mean stop_time?"]),
        ("[master]", "", ["experiment.tolerance", "belongs under [master]"]),
        ('"Drum"', '"Drumm"', ["components.drum", "no model Drumm", "mean Drum?"]),
        ("R0 =", "R_0 =", ["components.winding.parameters.R_0", "no variable", "mean R0?"]),
        ("R0 =", "R =", ["parameters.R:", "calculated", "mean R0?"]),
        ("R0 =", "i =", ["parameters.i", "not a parameter", "start ="]),
        ('"copper.heat"', '"copper.haet"', ["bonds[1]", "no port haet", "mean heat?"]),
        ('"copper.heat"', '"coper.heat"', ["bonds[1]", "no component coper", "mean copper?"]),
        ('"10 mH"', '"10 mF"', ["parameters.L", "mF does not convert to H", "bare number in H"]),
        ('"10 mH"', "10 mH", ["not valid TOML", "line ", "goes in quotes"]),
        ('"copper.heat"', '"cart.drive"', ["bonds[1]", "Thermal", "Translational", "converter"]),
        ('"winding.supply.u"', '"winding.emf.u"', ["already fed by connections.bonds[2]"]),
        ('"winding.supply.u"', '"winding.supply.i"', ["not an input", "mean supply.u?"]),
        ('"winding.supply.u"', '"winding.supply"', ["is a port", "winding.supply.u"]),
        ("formula =", "formla =", ["unknown key", "mean formula?"]),
        ("sin(", "sinus(", ['inputs."winding.supply.u"', "no function", "mean sin?"]),
        ("[master]", "[master]\nstep = 0.1", ["either a tolerance or a step"]),
        ("[experiment]", "format = 2\n[experiment]", ["format", "Upgrade"]),
    ],
)
def test_a_mistake_in_the_file(refusal, old, new, parts):
    message = refusal(edits=[(old, new)])
    for part in ("drive.toml: ", *parts):
        assert part in message


def test_a_bond_with_no_giver(refusal):
    edits = [('model = "ThermalNode"', 'model = "Winding"'), ("start = {", "# {")]
    message = refusal(edits=[*edits, ("parameters = { C_th", "# {")])
    assert "winding.heat and copper.heat both take T. Bond them to a port that gives it" in message


@pytest.mark.parametrize(
    ("assignment", "parts"),
    [
        ("cart.M=-1", ["cart.M", "must be above 0 kg, not -1 kg"]),
        ("winding.L=0", ["winding.L", "must be above 0 H"]),
        ("drum.r=0 mm", ["drum.r", "must be above 0 m"]),
        ("copper.T=-300 degC", ["copper.T", "0 K, not -26.85 K"]),
        ("copper.T_ambient=-1", ["copper.T_ambient", "0 K, not -1 K"]),
        ("cart.M=nan", ["cart.M", "not a finite"]),
        ("cart.thta=1", ["mean theta?"]),
        ("kart.m=1", ["mean cart?"]),
        ("mass=1", ["not under [parameters]"]),
        ("cart.drive.F=1", ["already fed", "cannot take effect"]),
        ("cart.m", ["NAME=VALUE"]),
    ],
)
def test_a_value_that_is_not_physical_or_cannot_take_effect(refusal, assignment, parts):
    message = refusal("--set", assignment)
    for part in parts:
        assert part in message


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--step", "0"], "master.step: must be above 0"),
        (["--step", "1e-3", "--tolerance", "1e-3"], "not both"),
        (["--tolerance", "nan"], "not a finite"),
        (["--stop-time", "-1"], "must be after the start"),
        (["--stop-time", "5 kg"], "kg does not convert to s"),
        (["--output-interval", "1e-12"], "rows. Raise it"),
        (["--timeout", "0"], "above 0"),
        (["--out", "drive.toml"], "no folder that can be written"),
    ],
)
def test_a_bad_flag(refusal, flags, cause):
    assert cause in refusal(*flags)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", "motorcart"], "Did you mean motor_cart?"),
        (["run", "missing.toml"], "does not exist"),
        (["run", "motor_cart", "--scheme", "euler"], "gauss-seidel"),
        (["compare", "motor_cart", "--reference", "equation"], "Did you mean equations?"),
        (["build", "Windng"], "Did you mean Winding?"),
        (["fly"], "No such command"),
    ],
)
def test_an_unknown_name(tmp_path, monkeypatch, capfd, words, cause):
    monkeypatch.chdir(tmp_path)
    assert main(words) == 2
    assert cause in capfd.readouterr().err
