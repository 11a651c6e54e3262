import pytest

import cobond


@pytest.mark.parametrize(
    ("groups", "members"),
    [
        (
            {"motor": ["winding", "converter"], "cart": ["drum", "cart"]},
            ["motor", "copper", "cart"],
        ),
        ({"whole": ["*"]}, ["whole"]),
    ],
)
def test_the_cut_changes_neither_names_nor_the_answer(groups, members):
    options = {"stop_time": 2, "tolerance": 1e-7, "set": {"cart.m": 0.8, "winding.i": 1.0}}
    apart = cobond.run("motor_cart", record=["*", "cart.der(v)"], **options)
    merged = cobond.run(
        {"extends": "motor_cart", "groups": groups}, record=["*", "cart.der(v)"], **options
    )
    assert [member.name for member in merged.system.members] == members
    assert merged.names == apart.names
    assert merged.rows == pytest.approx(apart.rows, abs=1e-4, rel=1e-5)


def test_a_bond_of_three_may_straddle_a_group():
    scenario = cobond.Scenario({"groups": {"pair": ["a", "node"]}})
    scenario.add("a", "Winding").add("node", "ThermalNode").add("b", "Winding")
    scenario.bond("a.heat", "node.heat", "b.heat").drive("a.supply.u", 5).drive("b.supply.u", 9)
    merged = cobond.run(scenario, stop_time=1, tolerance=1e-7)
    for link in merged.system.links:
        assert all(source.member != link.target.member for source, _ in link.terms)
    assert merged.summary["energy"]["closure"] < 1e-5
    del scenario.data["groups"]
    assert merged.rows == pytest.approx(
        cobond.run(scenario, stop_time=1, tolerance=1e-7).rows, rel=1e-4
    )


@pytest.mark.parametrize(
    ("groups", "cause"),
    [
        ({"a": ["windng"]}, "Did you mean winding"),
        ({"a": ["cart"], "b": ["ca*"]}, "cart is in a too"),
        ({"cart": ["drum"]}, "Rename the group"),
    ],
)
def test_a_bad_group_is_refused(groups, cause):
    with pytest.raises(cobond.InputError, match=cause):
        cobond.run({"extends": "motor_cart", "groups": groups})
