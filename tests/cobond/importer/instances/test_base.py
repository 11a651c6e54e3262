"""The event iteration of a single FMU."""

import itertools
from types import SimpleNamespace

import pytest

from cobond.importer.instances.base import EventIterationFailed, Instance, Update


def iterate(updates):
    return Instance.iterate_event(
        SimpleNamespace(name="relay", update_discrete_states=updates.__next__)
    )


@pytest.mark.parametrize("last", [Update(False, False, True, 2.0), Update(True, True, False)])
def test_an_event_iterates_until_it_rests_or_asks_to_end_the_run(last):
    later = Update(False, False, False, 9.0)
    updates = iter([Update(True, False, False), last, later])
    assert iterate(updates) == last
    assert list(updates) == [later]


def test_an_event_that_never_rests_names_its_fmu():
    with pytest.raises(EventIterationFailed, match=r"^relay: .*hysteresis"):
        iterate(itertools.repeat(Update(True, False, False)))
