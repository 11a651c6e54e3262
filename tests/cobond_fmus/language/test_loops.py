"""Long arrays as loops, against the same models written out element by element."""

import functools
import random

import numpy as np
import pytest
from lxml import etree

from cobond_fmus import Component, ModelError, Output, State, When, after, der
from cobond_fmus.export.description import description_files
from cobond_fmus.export.native.c_model import model_source
from cobond_fmus.language import model_of
from cobond_fmus.language.arrays.slices import positions_in
from support import array_models as models
from support.evaluation import evaluate
from support.native import Instance

IN_LOOPS = ("Fluxes", "Strides", "Neurons", "House", "Pack", "MeanField")
in_loops = pytest.mark.parametrize("name", IN_LOOPS)


@functools.cache
def both(name):
    pair = [model_of(getattr(models, name), loops=loops) for loops in (True, False)]
    assert pair[0].pieces
    return pair


def described(model, fmi):
    """What the description says of each variable, in terms of names, apart from cobond's own."""
    root = etree.fromstring(description_files(model, "native", fmi)["modelDescription.xml"])
    variables = list(root.find("ModelVariables"))
    names = {str(n + (fmi == 2)): v.get("name") for n, v in enumerate(variables)}
    facts = set()
    for n, variable in enumerate(variables):
        own = {key: text for element in variable.iter() for key, text in element.items()}
        assert own.pop("valueReference") == str(n)
        own["derivative"] = names.get(own.get("derivative"))
        if not own["name"].startswith(("cobond.kink", "cobond.indicator", "cobond.missed")):
            facts.add(tuple(sorted(own.items())))
    for unknown in root.xpath("ModelStructure//*[@dependencies]"):
        indices = unknown.get("dependencies").split()
        assert indices == sorted(set(indices), key=int)
        name = names[unknown.get("valueReference" if fmi == 3 else "index")]
        facts.add((unknown.getparent().tag, unknown.tag, name, frozenset(map(names.get, indices))))
    facts.update(tuple(each.values()) for each in root.iter("Limit"))
    facts.update((e.get("input"), round(float(e.get("value")), 9)) for e in root.iter("PortSlope"))
    facts.update(tuple(each.get("variable") for each in rule) for rule in root.iter("Require"))
    return facts


@in_loops
def test_the_description_is_that_of_the_elements(name):
    fmi = 2 + IN_LOOPS.index(name) % 2
    looped, written_out = (described(model, fmi) for model in both(name))
    assert looped == written_out


@in_loops
def test_values_slopes_and_steps_are_those_of_the_elements(name):
    looped, written_out = both(name)
    knowns = [v.name for v in (*written_out.inputs, *written_out.states)]
    names = [v.name for v in (*written_out.outputs, *written_out.states, *written_out.discretes)]
    names += [meter.variable.name for meter in written_out.meters]
    rates = [derivative.name for derivative in written_out.derivatives]
    seed = np.random.default_rng(0).uniform(-1, 1, len(knowns))
    inputs = {"port.u": 3.9} if name == "Pack" else {}
    found, steps = [], []
    for model in (looped, written_out):
        fmu = Instance(
            model,
            curves={
                u.name: lambda t, u=u: inputs.get(u.name, u.start) for u in written_out.inputs[:1]
            },
        )
        fmu.start(inputs, tolerance=1e-8)
        values = np.ravel(fmu.trace([0.01, 0.7, 1.4], *names, *rates))
        references = ([fmu.references[n] for n in each] for each in (names + rates, knowns))
        found.append([*values, *fmu.fmu.getDirectionalDerivative(*references, seed)])
        steps.append(len(fmu.asked))
    assert found[0] == pytest.approx(found[1], rel=1e-5, abs=1e-5)
    # A wrong Jacobian would cost steps, and not accuracy.
    assert steps[0] == pytest.approx(steps[1], rel=0.1)


@pytest.mark.parametrize("name", ["Recurrence", "LoopThroughASum", "ImplicitElements", "TiedEnds"])
def test_what_no_loop_can_solve_is_written_out(name):
    model = model_of(getattr(models, name), loops=True)
    assert not model.pieces
    values = evaluate(model)
    expected = {
        "Recurrence": ("y[20]", 2 - 0.5**19),
        "LoopThroughASum": ("level", (3 + 190) / 20),
        "ImplicitElements": ("y[9]", 0),
        "TiedEnds": ("force", -18),
    }
    assert values[expected[name][0]] == pytest.approx(expected[name][1], abs=1e-9)


def test_neither_the_model_nor_its_c_grows_with_the_size():
    small, large = (model_of(models.Fluxes, tables={"n": (n,)}, loops=True) for n in (50, 10**6))
    assert len(small.blocks) == len(large.blocks)
    assert model_source(small).count("\n") == model_source(large).count("\n")


def test_an_element_is_named_when_its_value_is_refused():
    fmu = Instance(both("Fluxes")[0])
    with fmu.refuses("k[23] is -1, but must be above 0"):
        fmu.set({"k[23]": -1})
    with fmu.refuses("der(c[12]) is calculated"):
        fmu.set({"der(c[12])": 1})


def test_a_fault_in_a_long_array_names_its_elements():
    class Gap(Component):
        x, y = State(0.0, size=50), Output(size=50)
        equations = (der(x) == y, y[:20] == 1, y[21:] == 2)

    with pytest.raises(ModelError, match=r"der\(x\[21\]\), y\[21\]|y\[21\], der\(x\[21\]\)"):
        model_of(Gap, loops=True)
    with pytest.raises(ModelError, match=r"sets after\(x\[26\]\) twice"):

        class Twice(Component):
            x = State(0.0, size=50)
            equations = (der(x) == 1,)
            events = (When(x[0] > 1, after(x[:26]) == 0, after(x[25:]) == 1),)


def test_two_ranges_meet_where_their_lists_do():
    draw = random.Random(0)
    for _ in range(3000):
        a, b = (
            range(draw.randrange(40), draw.randrange(40), draw.choice([-6, -4, -1, 1, 2, 3, 9]))
            for _ in range(2)
        )
        assert list(positions_in(a, b)) == [n for n, x in enumerate(a) if x in b]
