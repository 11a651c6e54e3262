"""The FMI calls of native FMUs, used rightly and wrongly."""

import math

import fmpy
import numpy as np
import pytest

from cobond_fmus import library
from support import native_models as models
from support.native import Instance, built

both = pytest.mark.parametrize("fmi", [2, 3])


def call(fmu, name, *arguments):
    """FMI 2 spells `FMUstate` and `deSerialize` otherwise."""
    method = next(m for m in dir(fmu.fmu) if m.lower() == name.lower())
    return getattr(fmu.fmu, method)(*arguments)


@both
def test_instances_are_independent(fmi):
    fmus = [Instance(models.Lag, fmi).start({"u": n}) for n in range(5)]
    for until in (0.5, 1):
        for fmu in fmus:
            fmu.step(until)
    assert [fmu["x"] for fmu in fmus] == pytest.approx(np.arange(5) * (1 - 1 / math.e))


@both
def test_a_parameter_is_tuned_between_steps(fmi):
    fmu = Instance(models.Lag, fmi).start({"x": 1})
    fmu.step(1)
    fmu.set({"tau": 0.5, "gain": 2})
    assert fmu["y"] == pytest.approx(2 * math.exp(-1))
    assert fmu.trace([2], "y") == [[pytest.approx(2 * math.exp(-3))]]


@both
def test_a_state_is_set_between_steps(fmi):
    fmu = Instance(models.Lag, fmi).start({"x": 1, "tau": 1})
    fmu.step(1)
    fmu.set({"x": 5})
    assert fmu.trace([2], "x") == [[pytest.approx(5 * math.exp(-1))]]


@both
@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("tau", 0, "above 0"),
        ("tau", 2e6, "at most 1000000"),
        ("gain", -1, "at least 0"),
        ("gain", math.nan, "NaN"),
        ("y", 1, "calculated"),
        ("time", 1, "calculated"),
    ],
)
def test_a_bad_value_is_refused_by_name_and_sets_nothing(fmi, name, value, reason):
    fmu = Instance(models.Lag, fmi).start()
    with fmu.refuses(name, reason):
        fmu.set({"u": 7, name: value})
    assert fmu["u"] == 0


@both
@pytest.mark.parametrize("beyond", [0, 2**32 - 9])
def test_a_bad_value_reference_is_refused(fmi, beyond):
    fmu = Instance(models.Lag, fmi).start()
    bad = fmu.references["bad"] = len(fmu.references) + beyond
    for misuse in (
        lambda: fmu["bad"],
        lambda: fmu.set({"bad": 1}),
        lambda: fmu.fmu.getDirectionalDerivative([bad], [1], [1]),
        lambda: fmu.fmu.getDirectionalDerivative([fmu.references["y"]], [bad], [1]),
    ):
        with fmu.refuses(f"value reference {bad}"):
            misuse()
    with fmu.refuses("64-bit floats"):
        fmu.fmu.getBoolean([1])


@both
def test_calls_out_of_order_are_refused(fmi):
    fmu = Instance(models.Lag, fmi)
    with fmu.refuses("DoStep", "before initialization"):
        fmu.step(1)
    fmu.start(stop=5)
    with fmu.refuses("EnterInitializationMode", "in Step Mode"):
        fmu.fmu.enterInitializationMode()
    for start, size, reason in ((0, 0, "above 0"), (1, 1, "FMU is at 0"), (0, 6, "stop time")):
        with fmu.refuses(reason):
            fmu.fmu.doStep(start, size)
    fmu.step(5)
    fmu.fmu.terminate()
    with fmu.refuses("after termination"):
        fmu.set({"u": 1})


def test_event_mode_must_have_been_asked_for():
    fmu = Instance(models.Lag).start()
    with fmu.refuses("eventModeUsed"):
        fmu.fmu.enterEventMode()


@both
def test_reset_gives_a_new_instance(fmi):
    fmu = Instance(models.Ball, fmi).start()
    first = fmu.trace([1, 2], "x", "v")
    fmu.set({"e": 0})
    with fmu.refuses("accumulate"):
        fmu.step(3)
    fmu.fmu.reset()
    assert fmu.start().trace([1, 2], "x", "v") == first


@both
@pytest.mark.parametrize(
    ("component", "name", "values"),
    [
        (models.VanDerPol, "v", {"mu": 30}),
        (models.Ball, "x", {"e": 0.95}),
        (models.Sampler, "ticks", {}),
        (models.Diode, "q", {"u": 3}),
    ],
)
def test_a_saved_state_repeats_exactly_also_in_another_instance(fmi, component, name, values):
    fmu, other = Instance(component, fmi).start(values), Instance(component, fmi)
    state = call(fmu, "getFMUState")
    fmu.step(1.03)
    call(fmu, f"fmi{fmi}GetFMUState", fmu.fmu.component, state)
    first = fmu.trace([2, 3, 9], name)
    copy = call(other, "deserializeFMUState", call(fmu, "serializeFMUState", state))
    for instance, saved in ((fmu, state), (other, copy)):
        call(instance, "setFMUState", saved)
        instance.time = 1.03
        assert instance.trace([2, 3, 9], name) == first
        call(instance, "freeFMUState", saved)


def serialized(fmu):
    state = call(fmu, "getFMUState")
    data = call(fmu, "serializeFMUState", state)
    call(fmu, "freeFMUState", state)
    return data


@both
def test_truncated_damaged_and_foreign_states_are_refused(fmi):
    fmu = Instance(models.Lag, fmi).start()
    data = serialized(fmu)
    truncated = [data[:n] for n in range(1, len(data))]
    damaged = [data[:n] + bytes([data[n] ^ 1]) + data[n + 1 :] for n in range(len(data))]
    foreign = [serialized(Instance(models.Lag, 5 - fmi)), serialized(Instance(models.Ball, fmi))]
    for bad in (*truncated, *damaged, *foreign, data + b"\0"):
        with fmu.refuses("state"):
            call(fmu, "deserializeFMUState", bad)


@both
@pytest.mark.parametrize(
    ("component", "point", "unknowns"),
    [
        (library.CartPendulum, {"theta": 0.7, "omega": 2, "drive.F": 1, "m": 2}, ["der(omega)"]),
        (models.Diode, {"u": 2, "floor": 1}, ["v", "z", "w", "der(q)"]),
    ],
)
def test_directional_derivatives_match_differences(fmi, component, point, unknowns):
    fmu = Instance(component, fmi)
    fmu.fmu.enterInitializationMode()
    seed = np.linspace(1, 2, len(point))

    def at(shift):
        fmu.set(zip(point, np.add(list(point.values()), shift * seed), strict=True))
        return np.array([fmu[name] for name in unknowns])

    expected = (at(1e-6) - at(-1e-6)) / 2e-6
    at(0)
    references = [[fmu.references[name] for name in names] for names in (unknowns, point)]
    assert fmu.fmu.getDirectionalDerivative(*references, list(seed)) == pytest.approx(expected)


@both
def test_events_are_logged_only_on_request(fmi):
    fmu = Instance(models.Ball, fmi).start()
    fmu.step(0.5)
    assert ["x < floor turns true" in line for line in fmu.log] == [True]
    fmu.fmu.setDebugLogging(False, ["logEvents"])
    fmu.step(2)
    assert len(fmu.log) == 1
    with fmu.refuses("no log category"):
        fmu.fmu.setDebugLogging(True, ["everything"])


def exchange(component, fmi, stop, *output, **values):
    return fmpy.simulate_fmu(
        built(component, fmi),
        fmi_type="ModelExchange",
        solver="CVode",
        relative_tolerance=1e-10,
        stop_time=stop,
        output_interval=0.01,
        start_values=values,
        output=output,
    )[-1]


@both
def test_model_exchange_bounces_under_cvode(fmi):
    end = exchange(models.Ball, fmi, 1.7, "x", "cobond.dissipated")
    fall = math.sqrt(2 / 9.81)
    flight = 1.7 - fall * (1 + 2 * (0.7 + 0.49))
    assert end["x"] == pytest.approx(9.81 * flight * (fall * 0.7**3 - flight / 2), abs=1e-7)
    assert end["cobond.dissipated"] == pytest.approx(9.81 * (1 - 0.7**6))


@both
def test_model_exchange_does_not_fall_through_the_floor(fmi):
    with pytest.raises(fmpy.fmi1.FMICallException):
        exchange(models.Ball, fmi, 5, "x")


@both
def test_model_exchange_keeps_its_time_events(fmi):
    end = exchange(models.Sampler, fmi, 1.05, "x", "ticks")
    assert (end["x"], end["ticks"]) == (pytest.approx(0.8), 11)


@both
def test_model_exchange_integrates_its_meters(fmi):
    end = exchange(library.Winding, fmi, 1, "cobond.inflow.supply", L=2, **{"supply.u": 2})
    assert end["cobond.inflow.supply"] == pytest.approx(2 / math.e, rel=1e-7)


def test_evaluating_discrete_states_succeeds_and_leaves_the_event_to_the_update():
    fmu = Instance(models.Ball, event_mode=True).start()
    fmu.handle_event(enter=False)
    assert fmu.step(1)
    fmu.fmu.enterEventMode()
    fmu.fmu.fmi3EvaluateDiscreteStates(fmu.fmu.component)
    assert fmu["v"] < 0
    fmu.handle_event(enter=False)
    assert fmu["v"] > 0
