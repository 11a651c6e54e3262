"""FMI 3 clocks, on an FMU that fails on any call that the standard forbids."""

import csv

import numpy as np
import pytest

import cobond
from support import systems
from support.clocked import TENTH, block
from support.foreign import part, scenario

INTERFACES = ("co-simulation", "model-exchange", "scheduled-execution")
STEPPED = INTERFACES[:2]
WAYS = {
    "tolerance": {"tolerance": 1e-7},
    "step": {"step": 0.013},
    "interpreter": {"tolerance": 1e-7, "engine": "fmpy", "global_error": "off"},
}
TUNABLE = 'intervalVariability="tunable"'


def unit(folder, interface=INTERFACES[0], process=None, **parameters):
    return {**part(folder, **parameters), "interface": interface, "process": process}


def system(components, signals=(), record=("*",), **more):
    whole = scenario(components, signals, **more)
    whole["experiment"]["record"] = list(record)
    return whole


def times(result, name):
    return result.ticks[name].time.tolist()


def loop(folder, interface, process=None):
    """x' = y, where y = -2 x is sampled every 0.1 s."""
    plant = {"model": systems.model("Integrator"), "start": {"x": 1.0}}
    parts = {"c": unit(folder, interface, process, d=-2), "plant": plant}
    return system(parts, [("plant.x", "c.u"), ("c.y", "plant.u")])


def loop_solution(time):
    samples = np.floor(time / 0.1 + 1e-9)
    return 0.8**samples * (1 - 2 * (time - 0.1 * samples))


@pytest.fixture(scope="module")
def tenth(tmp_path_factory):
    return block(tmp_path_factory.mktemp("tenth"), needs="0")


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    return block(tmp_path_factory.mktemp("node"), None, "trigger", "alarm")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("interface", INTERFACES)
def test_a_sampled_loop_follows_its_closed_form(tenth, interface, way):
    result = cobond.run(loop(tenth, interface), **WAYS[way])
    assert result["plant.x"] == pytest.approx(loop_solution(result.time), abs=1e-9)
    assert times(result, "c.tick") == [n / 10 for n in range(11)]
    assert result.ticks["c.at"].value == pytest.approx(times(result, "c.tick"), abs=1e-15)
    assert list(result["c.tick"]) == [1 + row // 2 for row in range(21)]
    assert result.tolerance_met is (True if way == "tolerance" else None)
    assert not [warning for warning in result.warnings if "roll back" in warning]


@pytest.mark.parametrize("interface", INTERFACES)
def test_clocks_work_across_a_process_boundary(tmp_path, interface):
    folder = block(tmp_path, f'{TUNABLE} supportsFraction="true"', "countdown", "alarm")
    parts = {"a": unit(folder, interface, True, period=1 / 3, delay=0.125, rate=1.5)}
    result = cobond.run(system(parts), step=0.05)
    assert times(result, "a.tick") == [0, 1 / 3, 2 / 3, 1]
    assert times(result, "a.timer") == [1 / 8, 11 / 24, 19 / 24]
    assert times(result, "a.alarm") == pytest.approx([2 / 3])


def test_ticks_do_not_drift_from_a_late_start(tmp_path):
    tick = 'intervalVariability="constant" resolution="300" intervalCounter="7" shiftCounter="1"'
    whole = system({"a": unit(block(tmp_path, tick), INTERFACES[2])}, stop_time=1e6 + 7)
    result = cobond.run(whole, start_time=1e6, step=7, output_interval=7, degree=0)
    assert times(result, "a.tick") == [(3 * 10**8 + 1 + 7 * n) / 300 for n in range(300)]


def test_intervals_are_in_the_fmus_own_unit_of_time(tmp_path):
    tick = 'intervalVariability="constant" intervalDecimal="400"'
    folder = block(tmp_path, tick, "countdown", time_unit="ms")
    result = cobond.run(system({"a": unit(folder, INTERFACES[2], delay=50)}))
    assert times(result, "a.timer") == [0.05, 0.45, 0.85]
    assert result.ticks["a.at"].value == pytest.approx([0, 400, 800])


@pytest.mark.parametrize("interface", INTERFACES)
def test_a_changing_clock_gives_its_next_interval_at_each_tick(tmp_path, interface):
    folder = block(tmp_path, 'intervalVariability="changing"')
    result = cobond.run(system({"a": unit(folder, interface, period=0.0625)}))
    assert times(result, "a.tick") == [n * (n + 1) / 32 for n in range(1, 6)]


@pytest.mark.parametrize("interface", STEPPED)
def test_a_tunable_clock_follows_its_parameter_from_the_moment_it_changes(tmp_path, interface):
    parts = {"a": unit(block(tmp_path, TUNABLE), interface, offset=0.05)}
    result = cobond.run(system(parts, at=[{"time": 0.6, "set": {"a.period": 0.15}}]))
    assert times(result, "a.tick") == [0.05, 0.3, 0.55, 0.75, 0.9]
    assert not [warning for warning in result.warnings if "roll back" in warning]


@pytest.mark.parametrize("interface", INTERFACES)
def test_the_scenario_sets_an_interval_and_the_fmu_is_told(tmp_path, interface):
    parts = {"a": unit(block(tmp_path, f'{TUNABLE} intervalDecimal="9"'), interface)}
    inputs = {"a.tick": {"interval": "200 ms", "shift": "50 ms"}}
    at = [{"time": 0.5, "set": {"a.tick": "0.25 s"}}]
    result = cobond.run(system(parts, inputs=inputs, at=at))
    assert times(result, "a.tick") == [0.05, 0.25, 0.45, 0.75, 1.0]
    assert (result["a.given"][2], result["a.given"][-1]) == (0.2, 0.25)


@pytest.mark.parametrize("delay", [0.0, 0.03, 0.15])
@pytest.mark.parametrize("interface", INTERFACES)
def test_a_countdown_runs_from_its_last_arming(tmp_path, interface, delay):
    parts = {"a": unit(block(tmp_path, TENTH, "countdown"), interface, delay=delay)}
    result = cobond.run(system(parts, inputs={"a.u": {"formula": "t"}}), stop_time=0.35, step=0.07)
    armed = [0.0, 0.1, 0.2, 0.3] if delay < 0.1 else []
    assert times(result, "a.timer") == [round(time + delay, 9) for time in armed]
    assert result.ticks["a.echo"].value.tolist() == armed


def test_a_triggered_clock_ticks_by_a_list_a_table_or_the_timeline(node, tmp_path):
    (tmp_path / "flags.csv").write_text("time,fire\n0,1\n0.2,0\n0.4,1\n0.5,1\n")
    (tmp_path / "times.csv").write_text("time [ms],fire\n125,1\n250,1\n")
    inputs = {
        "a.trigger": {"ticks": ["700 ms", 0, 0.3, 0.3, 5]},
        "a.u": {"formula": "floor(t / 0.1)"},
        "b.trigger": {"table": str(tmp_path / "flags.csv")},
        "c.trigger": {"table": str(tmp_path / "times.csv")},
    }
    at = [{"time": 0.9, "set": {"c.trigger": True, "c.u": 5}}]
    result = cobond.run(system({name: unit(node) for name in "abc"}, inputs=inputs, at=at))
    assert times(result, "a.trigger") == [0, 0.3, 0.3, 0.7]
    assert result.ticks["a.y"].value.tolist() == [0, 3, 3, 7]
    assert times(result, "b.trigger") == [0, 0.4, 0.5]
    assert (times(result, "c.y"), list(result.ticks["c.y"].value)) == (
        [0.125, 0.25, 0.9],
        [0, 0, 5],
    )


@pytest.mark.parametrize("interface", INTERFACES)
def test_a_value_passes_a_chain_within_one_tick_whatever_the_order(tenth, node, interface):
    parts = {
        "a": unit(tenth, d=5),
        "b": unit(node, interface, d=3),
        "c": unit(tenth, interface, d=2),
    }
    signals = [("c.y", "b.u"), ("c.tick", "b.trigger"), ("b.y", "a.u")]
    result = cobond.run(system(parts, signals, inputs={"c.u": {"formula": "t"}}), step=0.1)
    assert result.ticks["a.y"].value == pytest.approx(3 * np.arange(11))


@pytest.mark.parametrize("needs", ["", None])
@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_loop_with_a_delay_in_it_is_no_loop(tenth, tmp_path, names, needs):
    gain, delay = names
    parts = {gain: unit(tenth, d=0.5), delay: unit(block(tmp_path, needs=needs), d=0, b=1)}
    signals = [(f"{delay}.y", f"{gain}.u"), (f"{gain}.y", f"{delay}.u")]
    whole = system(parts, signals)
    whole["connections"]["signals"][1] = {"from": signals[1][0], "to": signals[1][1], "offset": 1}
    result = cobond.run(whole, step=0.1)
    assert result.ticks[f"{delay}.y"].value == pytest.approx(2 - 2 * 0.5 ** np.arange(11))
    assert any("form a loop" in warning for warning in result.warnings) == (needs is None)


def bus(folder, interface, **more):
    parts = {"a": unit(folder, interface, rate=7.3), "b": unit(folder, interface, rate=3.65)}
    return system(parts, [("a.Can", "b.Can")], ["*", "a.message", "b.message"], **more)


def frames(count):
    return [f"{n:02x}" * (1 + (n - 1) % 3) for n in range(1, count + 1)]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("interface", STEPPED)
def test_two_nodes_exchange_every_frame_once_and_on_time(node, interface, way):
    result = cobond.run(bus(node, interface), **WAYS[way])
    for name, rate in (("b", 7.3), ("a", 3.65)):
        sent = frames(int(rate))
        assert result.ticks[f"{name}.message"].value.tolist() == sent
        due = np.arange(1, len(sent) + 1) / rate
        assert times(result, f"{name}.message") == pytest.approx(due, abs=1e-7)
        assert result[f"{name}.received"][-1] == sum(bytes.fromhex("".join(sent)))


@pytest.mark.parametrize("interface", STEPPED)
def test_without_rollback_frames_within_one_step_all_arrive_in_order(tmp_path, interface):
    folder = block(tmp_path, None, "trigger", "alarm", rollback=False)
    result = cobond.run(bus(folder, interface), step=0.5, degree=0)
    assert result.ticks["b.message"].value.tolist() == frames(7)
    assert times(result, "b.message") == [0.5] * 3 + [1.0] * 4
    assert times(result, "a.alarm") == pytest.approx(np.arange(1, 8) / 7.3)
    assert any("late" in warning for warning in result.warnings)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("interface", STEPPED)
def test_a_tick_that_an_input_sets_off_is_seen_once(node, interface, way):
    parts = {"a": unit(node, interface), "b": unit(node, INTERFACES[2])}
    inputs = {"a.level": {"formula": "3.5 * t^2"}}
    options = WAYS[way] | ({} if way == "step" else {"tolerance": 1e-3})
    result = cobond.run(system(parts, [("a.Can", "b.Can")], inputs=inputs), **options)
    due = np.sqrt(np.arange(1, 4) / 3.5)
    assert times(result, "b.trigger") == pytest.approx(due, abs=0.013)
    assert result["b.received"][-1] == 1 + 2 * 2 + 3 * 3


def test_a_message_reaches_an_fmu_that_waits_to_be_evaluated(node, tmp_path):
    description = block(tmp_path, None, "trigger") / "modelDescription.xml"
    text = description.read_text()
    for name in ("y", "at"):
        start = text.index(f'<Float64 name="{name}"')
        text = text[:start] + text[start:].replace('"output"', '"local"', 1)
    description.write_text(text)
    parts = {"a": unit(node, rate=2.5), "b": unit(tmp_path)}
    signals = [("a.alarm", "b.trigger"), ("a.frame", "b.message")]
    assert cobond.run(system(parts, signals, ["b.received"]))["b.received"][-1] == 1 + 2 * 2


def test_partitions_that_are_due_together_run_by_priority(tmp_path):
    parts = {"a": unit(block(tmp_path, TENTH, "countdown", "trigger"), INTERFACES[2], delay=0)}
    result = cobond.run(system(parts, inputs={"a.trigger": {"ticks": [0]}}), stop_time=0.05)
    # The tick (1) arms the countdown (4), which overtakes the trigger (5), which arms it again.
    assert result.ticks["a.order"].value.tolist() == [1, 14, 145, 1454]


@pytest.mark.parametrize("interface", INTERFACES)
def test_a_snapshot_keeps_the_ticks_that_are_to_come(tmp_path, interface):
    whole = loop(block(tmp_path, TENTH, "countdown", "trigger"), interface)
    whole["components"]["c"]["parameters"]["delay"] = 0.07
    with cobond.Simulation(whole) as simulation:
        simulation.advance(0.25)
        snapshot = simulation.snapshot()
        simulation.set("c.trigger", True)
        assert simulation.get("c.y") == pytest.approx(-2 * simulation.get("plant.x"))
        simulation.advance(0.3)
        assert simulation.get("c.trigger") == 1
        simulation.restore(snapshot)
        assert (simulation.get("c.trigger"), simulation.get("c.y")) == (0, pytest.approx(-1.28))
        simulation.advance(0.75)
    result = simulation.result
    assert result["plant.x"] == pytest.approx(loop_solution(result.time), abs=1e-9)
    assert times(result, "c.timer") == [(7 + 10 * n) / 100 for n in range(10)]


def test_a_simulation_sets_a_clocked_input_for_the_next_tick_and_retunes_a_clock(tmp_path):
    folder = block(tmp_path, f'{TUNABLE} intervalDecimal="0.25"')
    with cobond.Simulation(system({"a": unit(folder)})) as simulation:
        simulation.advance(0.1)
        simulation.set("a.u", 4)
        simulation.set("a.tick", "400 ms")
        assert simulation.get("a.y") == 0
        simulation.advance(0.9)
        assert simulation.get("a.y") == 4
    assert times(simulation.result, "a.y") == [0, 0.5, 0.9]


@pytest.mark.parametrize(("own", "options"), [(0.05, {}), (None, {"step": 0.05, "plain": True})])
def test_a_step_that_divides_the_interval_serves_every_tick_on_time(tmp_path, own, options):
    whole = loop(block(tmp_path, varies=False), INTERFACES[0])
    whole["components"]["c"]["step"] = own
    result = cobond.run(whole, **options)
    assert result["plant.x"] == pytest.approx(loop_solution(result.time), abs=1e-9)
    assert not [warning for warning in result.warnings if "late" in warning]


def test_a_step_that_cannot_end_on_the_ticks_is_warned_of_or_refused(tenth):
    result = cobond.run(system({"a": unit(tenth)}), step=0.04, plain=True)
    assert times(result, "a.tick")[:3] == [0, 0.12, 0.2]
    assert any("a.tick ticked up to 0.02 s late" in warning for warning in result.warnings)
    with pytest.raises(cobond.SimulationError, match="more than once in a step"):
        cobond.run(system({"a": unit(tenth)}), step=0.25, plain=True)


@pytest.mark.parametrize("interface", INTERFACES)
def test_clocks_that_tick_each_other_for_ever_end_the_run(tmp_path, interface):
    parts = {"a": unit(block(tmp_path, TENTH, "countdown", "trigger"), interface, delay=0)}
    with pytest.raises(cobond.SimulationError, match="chatter at t = 0 s"):
        cobond.run(system(parts, [("a.timer", "a.trigger")]))


@pytest.mark.parametrize(("period", "words"), [(0, "lost in the rounding"), (-1, "negative")])
def test_an_interval_that_is_no_time_ends_the_run(tmp_path, period, words):
    with pytest.raises(cobond.SimulationError, match=rf"a\.tick: .*{words}"):
        cobond.run(system({"a": unit(block(tmp_path, TUNABLE), period=period)}))


def test_every_tick_is_written_beside_the_rows(node, tmp_path):
    whole = bus(node, INTERFACES[0])
    result = cobond.run(whole, record=["a.alarm", "b.message"], step=0.1, out=tmp_path)
    with (tmp_path / "ticks.csv").open() as file:
        lines = list(csv.DictReader(file))
    assert [line["value"] for line in lines if line["variable"] == "b.message"] == frames(7)
    assert [float(line["time"]) for line in lines[::2]] == times(result, "a.alarm")
    assert (result["b.message"][-1], result["a.alarm"][-1]) == ("07", 7)
    cobond.run(whole, record=["a.received"], step=0.1, out=tmp_path)
    assert not (tmp_path / "ticks.csv").exists()


def test_a_clocked_system_is_compared_with_a_finer_run(tenth):
    comparison = cobond.compare(loop(tenth, INTERFACES[1]))
    assert comparison.reference == "refined"
    assert comparison.error < 1e-9


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"signals": [("n.alarm", "t.tick")]}, "keeps its own time"),
        ({"signals": [("n.alarm", "t.level")]}, "Connect two clocks"),
        ({"signals": [("t.y", "n.trigger")]}, "Connect two clocks"),
        ({"signals": [("n.Can", "t.u")]}, "only to another"),
        ({"inputs": {"t.tick": {"interval": 1}}}, "constant clock, whose timing cannot be set"),
        ({"inputs": {"t.u": {"ticks": [1]}}}, "only a clock takes ticks"),
        ({"inputs": {"n.trigger": True}}, "cannot take value"),
        ({"inputs": {"n.trigger": {"formula": "t > 1"}}}, "cannot take formula"),
        ({"inputs": {"n.trigger": {"interval": 0}}}, "no interval"),
        ({"inputs": {"n.trigger": {"interval": 1, "shift": -1}}}, "cannot be negative"),
        ({"inputs": {"n.alarm": {"ticks": [1]}}}, "not an input"),
        ({"at": [{"time": 1, "set": {"n.trigger": 2}}]}, "Set it to true"),
    ],
)
def test_what_a_clock_cannot_do_is_refused(tenth, node, changes, words):
    with pytest.raises(cobond.InputError, match=words):
        cobond.run(system({"t": unit(tenth), "n": unit(node)}, **changes))


def test_inspect_lists_the_clocks_and_what_ticks_them(tenth, node):
    parts = {"t": unit(tenth), "n": unit(node), "open": unit(node)}
    found = cobond.inspect(system(parts, inputs={"n.trigger": {"interval": "5 ms"}}))
    (clock,) = found.fmus[0].clocks
    assert (clock.kind, clock.interval, clock.variables) == ("constant", 0.1, ("u", "y", "at"))
    assert found.connections["n.trigger"] == "a tick every 0.005 s"
    assert "open.trigger" in found.open_inputs
    assert "t.tick" not in found.open_inputs


def test_a_long_ring_of_partitions_is_cut_once(tenth):
    names = [f"c{n:03}" for n in range(340)]
    signals = [(f"{a}.y", f"{b}.u") for a, b in zip(names, np.roll(names, 1), strict=True)]
    whole = system({name: unit(tenth, INTERFACES[2]) for name in names}, signals, ["c000.y"])
    whole["connections"]["signals"][5] = {"from": "c005.y", "to": "c004.u", "offset": 1}
    result = cobond.run(whole, stop_time=0.2, step=0.1)
    assert result.ticks["c000.y"].value.tolist() == [1, 2, 3]
    assert sum("form a loop" in warning for warning in result.warnings) == 1


@pytest.mark.parametrize("way", ["tolerance", "step"])
@pytest.mark.parametrize("interface", INTERFACES)
def test_clocks_go_on_from_a_saved_state(tenth, tmp_path, interface, way):
    options, file = {**WAYS[way], "output_interval": 0.02}, tmp_path / "state"
    cobond.run(loop(tenth, interface), stop_time=0.26, save_state=file, **options)
    rest = cobond.run(loop(tenth, interface), stop_time=0.6, from_state=file, **options)
    assert times(rest, "c.y") == [0.3, 0.4, 0.5, 0.6]
    assert rest["plant.x"] == pytest.approx(loop_solution(rest.time), abs=1e-7)
