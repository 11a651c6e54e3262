"""The event iteration of a single FMU."""

import itertools
from types import SimpleNamespace

import pytest

from cobond.importer.instances.base import EventIterationFailed, Instance, Update


def iterate(updates):
    return Instance.iterate_event(
        SimpleNamespace(name="relay", update_discrete_states=updates.__next__)
    )


def test_an_event_iterates_until_it_rests_and_keeps_a_request_to_end_the_run():
    later = Update(False, False, False, 9.0)
    updates = iter([Update(True, True, False), Update(False, False, True, 2.0), later])
    assert iterate(updates) == Update(False, True, True, 2.0)
    assert list(updates) == [later]


def test_an_event_that_never_rests_names_its_fmu():
    with pytest.raises(EventIterationFailed, match=r"^relay: .*hysteresis"):
        iterate(itertools.repeat(Update(True, False, False)))
