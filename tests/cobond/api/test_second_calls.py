"""What one run keeps for the next never outlives a change."""

import os
import time
import zipfile

import numpy as np
import pytest

import cobond
from cobond_fmus.export import store
from support.foreign import lag


def test_an_fmu_that_is_replaced_with_its_size_and_date_kept_is_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_SETTLED_NANOSECONDS", 20_000_000)
    folder, fmu, found = lag(tmp_path / "lag", 2), tmp_path / "lag.fmu", []
    description = folder / "modelDescription.xml"
    text = description.read_text()
    for name in ("x", "y"):
        description.write_text(text.replace('name="x"', f'name="{name}"'))
        with zipfile.ZipFile(fmu, "w") as archive:
            for file in sorted(folder.rglob("*")):
                archive.write(file, file.relative_to(folder))
        os.utime(fmu, (0, 0))
        time.sleep(0.03)
        found.append((list(cobond.run(fmu, stop_time=1, step=0.1)), fmu.stat().st_size))
    assert found == [(["lag.x"], found[0][1]), (["lag.y"], found[0][1])]


def test_each_run_follows_the_edits_of_its_scenario_file(tmp_path):
    file = tmp_path / "push.toml"
    for mass, gain, force in [(1, 1, "t"), (2, 1, "t"), (2, 3, "t"), (2, 3, "1"), (1, 1, "t")]:
        file.write_text(
            "experiment.stop_time = 1\n"
            'components.amp = { model = "Gain", parameters = { k = 1 } }\n'
            f'components.mass = {{ model = "Mass", parameters = {{ m = {mass} }} }}\n'
            f'connections.signals = [{{ from = "amp.y", to = "mass.flange.F", gain = {gain} }}]\n'
            f'inputs."amp.u".formula = "{force}"\n'
        )
        result = cobond.run(file)
        impulse = result.time if force == "1" else np.square(result.time) / 2
        assert result["mass.v"] == pytest.approx(gain * impulse / mass, abs=1e-4)
