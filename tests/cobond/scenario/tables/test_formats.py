"""Files that other programs write, through the one reader."""

import datetime
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io

import cobond
from cobond.analysis.sweep.case_table import read_cases
from cobond.scenario.tables import formats, limits

TIMES, VOLTS = [0, 1.0, 2], [0.1, 6, 12]
STAMPS = pd.date_range("2024-03-31 01:59:59", periods=3, freq="s", tz="Europe/Berlin")
FRAMES = {
    "columns": pd.DataFrame({"time": TIMES, "u": VOLTS}),
    "named index": pd.DataFrame({"u": VOLTS}, pd.RangeIndex(3, name="time")),
    "stamps": pd.DataFrame({"u": VOLTS}, STAMPS),
    "spans": pd.DataFrame({"u": VOLTS}, pd.to_timedelta(TIMES, "s")),
    "series": pd.DataFrame(VOLTS, STAMPS),
    "single precision": pd.DataFrame({"t": TIMES, "u [V]": VOLTS}, dtype="float32"),
}


def volts(path, **keys):
    inputs = {"r.u": {"table": str(path), **keys}}
    system = {"components": {"r": {"model": "VoltageSource"}}, "inputs": inputs}
    experiment = {"stop_time": 2, "output_interval": 1, "record": ["r.u"]}
    return cobond.run({**system, "experiment": experiment}, step=1)["r.u"].tolist()


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.csv.xz", "t.csv.bz2", "t.parquet"])
@pytest.mark.parametrize("frame", FRAMES)
def test_what_pandas_writes_is_read(tmp_path, frame, name):
    getattr(FRAMES[frame], f"to_{name.split('.')[1]}")(tmp_path / name)
    assert volts(tmp_path / name) == VOLTS


def test_pandas_names_in_two_rows_are_a_name_and_a_unit(tmp_path):
    columns = pd.MultiIndex.from_tuples([("u", "kV"), ("i", "A")])
    frame = pd.DataFrame([[0, 1], [1, 1], [2, 1]], pd.Index(TIMES, name="time"), columns)
    frame.to_csv(tmp_path / "t.csv")
    assert volts(tmp_path / "t.csv", column="u") == [0, 1000, 2000]


def test_a_workbook_may_have_dates_beside_clocks_and_notes_beside_both(tmp_path):
    book = openpyxl.Workbook()
    book.active.append([None, "Datum", "Uhrzeit", "U", None, "Checked by Ann"])
    for stamp, value in zip(STAMPS.tz_convert("UTC") - pd.Timedelta("1h"), VOLTS, strict=True):
        day = datetime.datetime(stamp.year, stamp.month, stamp.day)
        book.active.append([None, day, stamp.time(), value, None, None, 3])
    book.save(tmp_path / "t.xlsx")
    assert volts(tmp_path / "t.xlsx") == VOLTS


RAMP = np.linspace(0, 2, 21)


@pytest.mark.parametrize(
    ("variables", "keys"),
    [
        ({"t": TIMES, "u": VOLTS, "gain": 3, "by": "Ann", "other": [1, 2]}, {}),
        ({"tout": TIMES, "yout": np.transpose([TIMES, VOLTS])}, {"column": "yout[2]"}),
        ({"log": {"time": TIMES, "signals": {"values": VOLTS, "label": "u"}}}, {}),
        ({"a": np.transpose([TIMES, VOLTS]), "b": np.eye(2)}, {"sheet": "a"}),
        ({"ans": [RAMP, np.interp(RAMP, TIMES, VOLTS)]}, {}),
    ],
)
def test_matlab_vectors_matrices_and_structures_are_read(tmp_path, variables, keys):
    scipy.io.savemat(tmp_path / "t.mat", variables, do_compression=True)
    assert volts(tmp_path / "t.mat", **keys) == VOLTS


@pytest.mark.parametrize("layout", ["binNormal", "binTrans"])
def test_a_modelica_result_has_its_units_aliases_and_parameters(tmp_path, layout):
    def characters(*lines):
        return np.array([list(line.ljust(40)) for line in lines])

    matrices = {
        "name": characters("Time", "R.v", "R.minus", "R.v0"),
        "description": characters("Time in [s]", "Voltage [mV|V]", "Its alias [mV]", "Start [V]"),
        "dataInfo": np.array([[0, 1, 0, -1], [2, 2, 0, -1], [2, -2, 0, -1], [1, 2, 0, 0]], "i4"),
        "data_1": np.array([[0, 7], [2, 7]], "f4"),
        "data_2": np.array([[0, 0], [1, 500], [1, 2000], [2, 3000], [2, 3000]], "f4"),
    }
    turned = {k: v.T.copy() if layout == "binTrans" else v for k, v in matrices.items()}
    stored = {"Aclass": characters("Atrajectory", "1.1", "", layout), **turned}
    scipy.io.savemat(path := tmp_path / "dsres.mat", stored, format="4")
    found = [volts(path, column=name) for name in ("R.v", "R.minus", "R.v0")]
    assert found == [[0, 2, 3], [0, -2, -3], [7, 7, 7]]


def test_a_file_of_several_modelica_tables_needs_the_name_of_one(tmp_path):
    text = "#1\n#C3 Supply in mV\ndouble a(2,3)\n0 1 1000\n2 1 3000\nfloat b(2,2)\n0 4\n2 8\n"
    (path := tmp_path / "t.txt").write_text(text)
    with pytest.raises(cobond.InputError, match="has tables in a and b"):
        volts(path)
    assert volts(path, sheet="b") == [4, 6, 8]
    with pytest.raises(cobond.InputError, match="mV in its heading"):
        volts(path, sheet="a", column=3)
    assert volts(path, sheet="a", column=3, unit="mV") == [1, 2, 3]


@pytest.mark.parametrize("name", ["t.csv.gz", "t.parquet", "t.mat"])
def test_a_binary_file_that_is_cut_short_is_refused(tmp_path, name):
    path, frame = tmp_path / name, FRAMES["columns"]
    if name == "t.mat":
        scipy.io.savemat(path, frame.to_dict("list"))
    else:
        getattr(frame, f"to_{name.split('.')[1]}")(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(cobond.InputError, match=f"{name}: is no "):
        volts(path)


def test_the_limit_applies_to_what_a_file_unpacks_to(tmp_path, monkeypatch):
    for module in (formats, limits):
        monkeypatch.setattr(module, "MAX_BYTES", 2**20)
    (tmp_path / "t.gz").write_bytes(gzip.compress(b"0,0\n" * 2**19))
    with pytest.raises(cobond.InputError, match="unpacks to more than the limit of 1 MB"):
        volts(tmp_path / "t.gz")


def test_cases_come_in_the_same_formats(tmp_path):
    frame = pd.DataFrame({"label": ["a", "b"], "m [g]": [1.5, 2.25], "n": [1, 2], "on": True})
    frame.to_parquet(tmp_path / "c.parquet")
    frame.to_csv(tmp_path / "c.csv.gz")
    frame.to_excel(tmp_path / "c.xlsx", startrow=2, startcol=1, index=False)
    titles = "Trials of May\nRange;0;20\n\n"
    (tmp_path / "c.csv").write_text(titles + frame.to_csv(sep=";", decimal=",", index=False))
    for path in tmp_path.iterdir():
        assert read_cases(path, "label")[1] == {"label": "b", "m": "2.25 g", "n": 2, "on": True}


def test_a_baseline_still_works_after_a_spreadsheet_has_saved_it(tmp_path):
    (path := tmp_path / "s.toml").write_text(
        'experiment = { stop_time = 2, output_interval = 0.5, record = ["r.u"] }\n'
        'components.r.model = "VoltageSource"\ninputs."r.u".formula = "t / 3"\n'
    )
    assert cobond.verify(path, accept=True).passed
    frame = pd.read_csv(baseline := tmp_path / "s.baseline.csv")
    saved = {"sep": ";", "decimal": ",", "encoding": "utf-16", "index": False}
    frame.to_csv(baseline, float_format="%.9G", **saved)
    assert cobond.verify(path).passed
    (frame * [1, 1000]).to_csv(baseline, header=["Time", "r.u [mV]"], **saved)
    assert cobond.verify(path).passed
    (frame * [1, 1000]).to_csv(baseline, **saved)
    assert "r.u is worst" in cobond.verify(path).failures[0]
    path.write_text(path.read_text().replace('["r.u"]', "[]"))
    assert cobond.verify(path, accept=True).passed
    assert cobond.verify(path).passed
