import copy

from hypothesis import given, settings
from hypothesis import strategies as st

import cobond
from cobond.api.running import prepare

ODD = [0, -1, 1e308, float("nan"), 10**400, True, "", "x", "$x", "1 kg", "cart.x", [], [[]], {}]
ODD += [["cart.x"], {"a": {"b": 1}}, {"formula": "1/t"}, {"table": "."}, "a\0b", "*"]
SCENARIO = {
    **cobond.load("motor_cart").data,
    "parameters": {"mass": 0.5},
    "checks": [{"signal": "cart.x", "max": "$mass", "at": 1}],
}
SCENARIO["experiment"] |= {"record": ["cart.*"], "stop_when": "cart.x > $mass"}
SCENARIO["connections"]["signals"] = []


def places(value, path=()):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield (*path, key)
        yield from places(value[key], (*path, key))


# Another model, or a list for a parameter, would start a build in each example.
PLACES = [p for p in places(SCENARIO) if p[-1] != "model"]


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(PLACES), st.sampled_from(ODD))
def test_a_damaged_scenario_is_accepted_or_gets_a_typed_error(place, odd):
    if odd == [] and place[2:3] == ("parameters",):
        return
    holder = data = copy.deepcopy(SCENARIO)
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = odd
    try:
        outcome = prepare(data, {"set": {"cart.k": 40}, "tolerance": 1e-3}).system.name
    except cobond.InputError as error:
        outcome = str(error)
    assert outcome.startswith("scenario")
