"""Which cases a grid, a table and samples make."""

import numpy as np
import openpyxl
import pytest
from scipy import stats

from cobond import InputError
from cobond.analysis.sweep.cases import Cases


def cases(vary=(), table=None, sample=(), samples=None, sampling="latin-hypercube", seed=0):
    found = Cases(dict(vary), table, dict(sample), samples, sampling, seed)
    return [found[index] for index in range(len(found))]


def column(rows, name):
    return [row[name] for row in rows]


def test_a_table_is_crossed_with_a_grid_whose_last_name_changes_fastest():
    rows = cases({"b": [1, 2], "c": np.array([3.0, 4.0])}, [{"a": "x"}, {"a": "y"}])
    expected = [(a, b, c) for a in "xy" for b in (1, 2) for c in (3, 4)]
    assert [tuple(row.values()) for row in rows] == expected


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0:0.4:5", [0, 0.1, 0.2, 0.3, 0.4]),
        ("-0.1:0.2:4", [-0.1, 0, 0.1, 0.2]),
        ("1e-3:10:3:log", [0.001, 0.1, 10]),
        ("500 ms:1.5 s:3", ["500 ms", "1000 ms", "1500 ms"]),
    ],
)
def test_a_range_has_both_its_ends(text, values):
    assert column(cases({"a": text}), "a") == values


LAWS = {
    "uniform(2, 5)": stats.uniform(2, 3),
    "loguniform(0.01, 10)": stats.loguniform(0.01, 10),
    "normal(-1, 0.5)": stats.norm(-1, 0.5),
}


def test_a_latin_hypercube_has_one_sample_in_each_stratum_of_each_variable():
    rows = cases(sample={law: law for law in LAWS}, samples=200)
    strata = [np.floor(200 * known.cdf(column(rows, law))) for law, known in LAWS.items()]
    assert all(sorted(own) == list(range(200)) for own in strata)
    assert np.abs(np.corrcoef(strata) - np.eye(3)).max() < 0.25


def test_random_samples_follow_their_laws_and_their_seed():
    given = {"sample": {law: law for law in LAWS}, "sampling": "random"}
    rows = cases(**given, samples=2000, seed=5)
    assert all(stats.kstest(column(rows, law), LAWS[law].cdf).pvalue > 1e-3 for law in LAWS)
    assert cases(**given, samples=10, seed=5) == rows[:10] != cases(**given, samples=10, seed=6)


def test_a_deviation_of_temperature_is_a_difference():
    rows = cases(sample={"T": "normal(20 degC, 2 K)"}, samples=500)
    numbers = [float(text.removesuffix(" degC")) for text in column(rows, "T")]
    assert (np.mean(numbers), np.std(numbers)) == pytest.approx((20, 2), rel=0.02)


TABLE = [
    {"label": "é 1", "a.L": "2.5 mH", "a.x[1]": 0.25, "a.n": 3, "a.on": True, "file": "a.fmu"},
    {"label": "2", "a.L": "10 mH", "a.x[1]": -1.5, "a.n": 4, "a.on": False, "file": "b.fmu"},
]
CLEAN = "Label,a.L [mH],a.x[1],a.n,a.on,file\né 1,2.5,0.25,3,true,a.fmu\n2,10,-1.5,4,FALSE,b.fmu\n"
GERMAN = CLEAN.replace(",", ";").replace("2.5", "2,5").replace("0.2", "0,2").replace("1.5", "1,5")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        f"# motors\n\n{CLEAN},,,\n".replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").replace("[mH]", "(mH)").encode("utf-16"),
        f"sep=;\n{GERMAN}".encode("cp1252"),
    ],
)
def test_a_table_is_read_as_people_save_it(tmp_path, content):
    (tmp_path / "cases.csv").write_bytes(content)
    assert cases(table=tmp_path / "cases.csv") == TABLE


def test_a_workbook_and_a_single_column_are_read(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a.m [g]", "a.k"], [1.5, 2], [3, 4]):
        book.active.append(row)
    book.save(tmp_path / "cases.xlsx")
    assert cases(table=tmp_path / "cases.xlsx")[0] == {"a.m": "1.5 g", "a.k": 2}
    (tmp_path / "cases.csv").write_text("a.m\n1,5\n2\n")
    assert column(cases(table=tmp_path / "cases.csv"), "a.m") == [1.5, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,\n", "row 3, column b: the cell is empty"),
        ("a,b\n1,5,2\n", "row 2: has 3 cells under 2 names"),
        ("a;b\n1,234;2\n", "row 2, column a"),
        ("a,a\n1,2\n", "column 2 needs a name of its own"),
        ("1,2\n3,4\n", "column 1 needs a name"),
        ("a [g]\n1 kg\n", "in the heading already"),
        ('a,b\n"1,2\n', "Check its quotes"),
        ("a,b\n", "has no cases"),
        ("label,b\nx,1\ny,2\nTotal,3\n", "row 4, column b: this is the sum"),
        ("a,b,c\n1,20,3\n4,5", "row 3: the last line seems cut off"),
        ("a,b\n1,2.00\n2,2.25\n3,2.50\n4,2.", "row 5: the last line seems cut off"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(tmp_path, text, message):
    (tmp_path / "cases.csv").write_text(text)
    with pytest.raises(InputError, match=f"cases.csv: .*{message}"):
        cases(table=tmp_path / "cases.csv")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "nothing is varied"),
        ({"vary": {"a": 3}}, "one value"),
        ({"vary": {"a": []}}, "no values"),
        ({"vary": {"a": "1:5"}}, "FIRST:LAST:COUNT"),
        ({"vary": {"a": "1:5 ms:3"}}, "only one of"),
        ({"vary": {"a": "0:5:3:log"}}, "cross zero"),
        ({"vary": dict.fromkeys("abc", "0:1:1000")}, "1,000,000,000 cases"),
        ({"vary": {"a": [1]}, "table": [{"a": 2}]}, "varied twice"),
        ({"table": [{"a": 2}, {"b": 2}]}, "differ in having a and b"),
        ({"sample": {"a": "uniform(1, 2)"}}, "go together"),
        ({"sample": {"a": "unifrom(1, 2)"}, "samples": 2}, "Did you mean uniform"),
        ({"sample": {"a": "uniform(2, 1)"}, "samples": 2}, "low end"),
    ],
)
def test_a_bad_design_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        cases(**given)
