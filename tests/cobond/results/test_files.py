import csv
import json

import numpy as np
import pyarrow.parquet
import pytest

import cobond
from cobond.report.figures import thinned
from cobond.results.rows import RowStore, csv_cell, csv_lines
from support import heating


def test_digits_read_back_exactly():
    rows = np.random.default_rng(1).integers(0, 2**64, (2000, 3), np.uint64).view(float)
    rows = np.vstack([rows[np.isfinite(rows).all(axis=1)], [-0.0, 5e-324, 0.1 + 0.2]])
    back = np.array([line.split(b",") for line in bytes(csv_lines(rows)).splitlines()], float)
    assert back.tobytes() == rows.tobytes()


def test_what_is_not_finite_keeps_its_name():
    assert csv_lines(np.array([[0.5, np.nan, -np.inf]])) == b"0.5,nan,-inf\n"


@pytest.mark.parametrize("name", ["a.A[1,2]", 'a."x y"', "a.x\ny"])
def test_a_name_stays_one_cell(name):
    assert next(csv.reader([f"time,{csv_cell(name)}"])) == ["time", name]


def test_no_spreadsheet_finds_a_formula_in_a_name():
    assert csv_cell("a.x;=1+1") == '"a.x;\'=1+1"'


def test_rows_survive_their_move_to_disk():
    store, rows = RowStore(2), np.arange(3e6).reshape(-1, 2)
    for block in np.array_split(rows, 7):
        store.add(block)
    assert np.array_equal(store.finish(), rows)


def test_thinning_keeps_peaks_and_ends():
    times, values = np.arange(1e6), np.zeros(10**6)
    values[[123_457, 123_459]] = 7, -3
    x, y = thinned(times, values, 500)
    assert len(x) <= 500
    assert (x[0], x[-1], x[y.argmax()], x[y.argmin()]) == (0, 999_999, 123_457, 123_459)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_parquet_holds_the_rows_and_their_units(tmp_path):
    result = cobond.run(heating.write(tmp_path), out=tmp_path / "out", format="parquet")
    table = pyarrow.parquet.read_table(tmp_path / "out" / "result.parquet")
    assert table["block.T"].to_pylist() == result["block.T"].tolist()
    assert table.schema.field("block.T").metadata == {b"unit": b"K"}


def test_a_refused_run_leaves_earlier_results_untouched(tmp_path):
    scenario, out = heating.write(tmp_path), tmp_path / "out"
    cobond.run(scenario, out=out)
    before = contents(out)
    with pytest.raises(cobond.InputError):
        cobond.run(scenario, out=out, set={"block.C_th": -1})
    with pytest.raises(cobond.InputError):
        cobond.compare(scenario, out=out, reference=tmp_path / "missing.csv")
    assert contents(out) == before


@pytest.mark.parametrize("name", ["result.csv", "summary.json", "reference.csv", "report.html"])
def test_a_file_that_cobond_did_not_write_is_not_overwritten(tmp_path, name):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text("mine")
    with pytest.raises(cobond.InputError, match="not written by cobond"):
        cobond.compare(heating.write(tmp_path), out=tmp_path / "out")
    assert contents(tmp_path / "out") == {name: b"mine"}


def test_only_cobonds_own_stale_files_are_cleared(tmp_path):
    scenario, out = heating.write(tmp_path), tmp_path / "out"
    cobond.compare(scenario, out=out)
    (out / "notes.txt").write_text("mine")
    (out / "reference.csv").write_text("mine now")
    summary = json.loads((out / "summary.json").read_text())
    summary["files"]["notes.txt"] = 4
    (out / "summary.json").write_text(json.dumps(summary))
    cobond.run(scenario, out=out)
    assert set(contents(out)) == {"result.csv", "summary.json", "notes.txt", "reference.csv"}


def test_two_runs_do_not_mix_their_files(tmp_path):
    scenario, out = heating.write(tmp_path), tmp_path / "out"
    refusals = []

    def second_run(_):
        with pytest.raises(cobond.InputError, match="another run is writing") as refusal:
            cobond.run(scenario, out=out, stop_time=1)
        refusals.append(refusal)

    cobond.run(scenario, out=out, progress=second_run)
    assert refusals
    assert json.loads((out / "summary.json").read_text())["time"] == 10


def test_a_huge_whole_number_reaches_the_summary(tmp_path):
    cobond.run(heating.write(tmp_path), out=tmp_path / "out", set={"block.R_th": 10**20})
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert summary["fmus"]["block"]["values"]["R_th"] == 1e20
