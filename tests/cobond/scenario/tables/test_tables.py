import datetime
import math

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cobond import InputError
from cobond.importer.description import Variable
from cobond.scenario import schema
from cobond.scenario.tables.drive import table_for
from cobond.scenario.units import parse_unit
from cobond.system import Settings

TIMES, VOLTS = [0, 30, 90], [0.5, -12.25, 1500]


def read(folder, content, into="V", kind="Float64", stop=90, **keys):
    if content is not None:
        (folder / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    variability = "continuous" if kind == "Float64" else "discrete"
    variable = Variable("u", 0, kind, "input", variability, True, 0.0, into and parse_unit(into))
    entry = schema.Input(**{"table": "t.csv", "column": "u", **keys})
    return table_for(entry, variable, folder, Settings(stop, 1))


CLEAN = "time,u\n0,0.5\n30,-12.25\n90,1500\n"
PACKED_CLOCK = "time,u\n" + "".join(f"9{n // 60:02}{n % 60:02},1\n" for n in range(0, 91, 3))
FORMS = {
    "clean": CLEAN,
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16 and tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "windows-1252": f"Prüfstand 3\n{CLEAN}".encode("cp1252"),
    "decimal comma": "Zeit;U\n0;0,5\n30;-12,25\n90;1.500\n",
    "quoted decimal comma": 'time,u\n0,"0,5"\n30,"-12,25"\n90,1500\n',
    "thousands": 'time,u\n0,0.5\n30,−12.25\n90,"1,500"\n',
    "titles and blanks": "Bench 3;;\nRate;100\nBy;Ann\n\n"
    "Time ; U ;\n0;0.5;\n;;\n30;-12.25;\n90;1500;\nEnd",
    "declared delimiter": "sep=;\n" + CLEAN.replace(",", ";"),
    "units in the header": "Time [min],u (mV)\n0,500\n0.5,-12250\n1.5,1.5e6\n",
    "units beneath": "Time,u\nms,kV\n0,0.0005\n30000,-0.01225\n90000,1.5\n",
    "unit after the time": "time_ms,u / V\n0,0.5\n30000,-12.25\n90000,1500\n",
    "units in the cells": "time,u\n0 s,500 mV\n30 s,-12250 mV\n90 s,1500000 mV\n",
    "aligned columns": "# time   u [V]\n  0     0.5\n 30   -12.25\n# pause\n 90  1500\n",
    "a stray quote": 'time u\n"\n0 0.5\n30 -12.25\n90 1500\n',
    "an index first": ",T,u,time\n0,20,0.5,0\n1,21,-12.25,30\n2,22,1500,90\n",
    "stamps": "At,u\n2024-02-29T23:59:30Z,0.5\n2024-03-01T00:00:00Z,-12.25\n2024-03-01T00:01Z,1500",
    "summer time": "t,u\n2024-03-31 01:59:30+01:00,0.5\n2024-03-31 03:00:00+02:00,-12.25\n"
    "2024-03-31 03:01:00+02:00,1500",
    "date, time": "Date;Time;u\n31.1.24;23:59:30;0,5\n1.2.24;0:00:00;-12,25\n1.2.24;0:01:00;1500",
    "settings with numbers": "Operator,A\nRange,0,20\nGain,1,2\n\n" + CLEAN,
    "a table of settings": "Channel,Range\n1,10\n2,20\n\n" + CLEAN,
    "rows under the names": '"TOA5","CR1000","1"\n"TIMESTAMP","RECORD","u"\n"TS","RN","mV"\n'
    '"","","Avg"\n2024-01-01 00:00:00,0,500\n2024-01-01 00:00:30,1,-12250\n'
    "2024-01-01 00:01:30,2,1.5e6\n",
    "the names again": "time,u\n0,0.5\ntime,u\n30,-12.25\n90,1500\n",
    "a note beside": "No,time,u,,Gain,2.5\n1,0,0.5\n2,30,-12.25,,check\n3,90,1500\n,,,,end,1\n",
    "markdown": "| time | u |\n|---:|:---|\n| 0 | 0.5 |\n| 30 | -12.25 |\n| 90 | 1500 |\n",
    "aligned units": "time u\n[s] [V]\n0 0.5\n30 -12.25\n90 1500\nEnd of data\n",
    "a unit in the time's name": "sim_time_ms,u\n0,0.5\n30000,-12.25\n90000,1500\n",
    "a unit for a name": "Minutes,u\n0,0.5\n0.5,-12.25\n1.5,1500\n",
    "a new century": "t,u\n31.12.99 23:59:30,0.5\n01.01.00 00:00:00,-12.25\n01.01.00 00:01,1500\n",
    "the year first": "t,u\n99/04/30 23:59:30,0.5\n99/05/01 0:00:00,-12.25\n99/05/01 0:01,1500\n",
    "a named month": "t,u\nWed 31-Jan-2024 23:59:30 CET,0.5\n"
    "Thu 01-Feb-2024 00:00 CET,-12.25\nThu 01-Feb-2024 00:01 CET,1500\n",
    "a modelica table": "#1\ndouble t(3,2) # time [s], u [mV]\n0, 500\n30\n-12250 # low\n90;1.5e6",
    "a clock past midnight": "time,u\n23:59:30,0.5\n00:00:00,-12.25\n00:01:00,1500\n",
    "a mark on every line": "".join(f"\ufeff{line}\n" for line in CLEAN.split()),
    "settings that name the time": "X\tTime\tTime\nX0\t0\t0\nDelta\t1\t1\nSeconds\tu\n"
    "0\t0.5\n30\t-12.25\n90\t1500\n",
    "numbered rows": '"#","Date Time","u","Event"\n1,1/1/24 0:00:00,0.5,\n'
    "2,1/1/24 0:00:30,-12.25,\n3,1/1/24 0:01:30,1500,End\n",
    "clock": "time,u\n11:59:30 AM,0.5\n12:00:00 PM,-12.25\n12:01:00 PM,1500\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_ordinary_form_gives_the_same_table(tmp_path, form):
    table, _ = read(tmp_path, FORMS[form])
    assert table.times.tolist() == TIMES
    assert table.values == pytest.approx(VOLTS, rel=1e-15)


def test_a_workbook_reads_like_a_text_file(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in (["Bench 3"], [], ["Stamp", "U [V]"]):
        sheet.append(row)
    for time, volts in zip(TIMES, VOLTS, strict=True):
        sheet.append([datetime.datetime(2024, 3, 1) + datetime.timedelta(seconds=time), volts])
    book.save(tmp_path / "t.xlsx")
    table, understood = read(tmp_path, None, table="t.xlsx")
    assert (table.times.tolist(), table.values.tolist()) == (TIMES, VOLTS)
    assert "sheet Data; rows 4 to 6" in understood


def test_it_says_what_it_understood(tmp_path):
    text = "Time [min];n (RPM)\n0;60,0\n1,5;120\n"
    table, understood = read(tmp_path, text, "rad/s", column="N", repeat=True)
    assert table(90 + 45) == pytest.approx(3 * math.pi)
    for part in (
        "semicolons",
        "decimal commas",
        "Time in min",
        "rpm, converted to rad/s",
        "repeat",
    ):
        assert part in understood


def test_true_and_false_are_held(tmp_path):
    table, _ = read(tmp_path, "time,u\n0,TRUE\n30,false\n90,True\n", None, "Boolean")
    assert [table(29), table(30), table(89)] == [1, 0, 0]


def test_a_gain_and_an_offset_follow_the_conversion(tmp_path):
    table, note = read(tmp_path, "t,u [mV]\n0,500\n90,1000\n", gain=-2, offset="100 mV")
    assert table.values.tolist() == pytest.approx([-0.9, -1.9])
    assert "times -2; plus 0.1" in note


def test_a_repeated_time_is_a_jump(tmp_path):
    table, _ = read(tmp_path, "time,u\n0,0\n30,3\n30,9\n90,9\n")
    assert [table(20), table(30)] == [2, 9]


@pytest.mark.parametrize(
    ("text", "cause", "keys", "times", "values"),
    [
        ("t;u\n0;1.234\n90;2\n", "row 2, column u: '1.234' is amb", {"decimal": ","}, 90, 1234),
        ('t,u\n0,"1,234"\n90,2\n', "'1,234' is ambiguous", {"decimal": ","}, 90, 1.234),
        ("t,u\n1/2/24,1\n2/2/24,2\n", "day or its month", {"dates": "day-first"}, 86400, 1),
        ("t,u\n0:00,1\n1:30,2\n", "hours and minutes", {"time_unit": "mm:ss"}, 90, 1),
        ("t,u\n1.7e9,1\n1700000090,2\n", "starts at", {"from_first_row": True}, 90, 1),
        ("n,u\n0,1\n90,2\n", "no column of times", {"time": "n"}, 90, 1),
        ("0,1\n90,2\n", "values come before", {"time": 1, "column": 2}, 90, 1),
        ("t,u\n24-01-30,1\n24-01-31,2\n", "day or its year", {"dates": "year-first"}, 86400, 1),
        ("t,u\n24.01.30,1\n24.01.31,2\n", "day or its year", {"dates": "year-first"}, 86400, 1),
        (
            "Date,u\n45322,1\n45323,2\n",
            "count of days",
            {"time_unit": "d", "from_first_row": True},
            86400,
            1,
        ),
        (PACKED_CLOCK, "like a clock", {"time_unit": "hhmmss"}, 90, 1),
        ("t,u (raw)\n0,1\n90,2\n", "not a known unit", {"unit": "kV"}, 90, 1000),
    ],
)
def test_an_ambiguity_is_refused_until_a_key_settles_it(tmp_path, text, cause, keys, times, values):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)
    table, _ = read(tmp_path, text, **keys)
    assert (table.times[-1], table.values[0]) == (times, values)


def test_an_input_without_a_unit_is_not_fed_degrees_unasked(tmp_path):
    with pytest.raises(InputError, match="declares no unit"):
        read(tmp_path, "time,u [deg]\n0,180\n90,180\n", None)
    assert read(tmp_path, None, None, unit="rad")[0](0) == pytest.approx(math.pi)
    assert read(tmp_path, None, None, unit="deg")[0](0) == 180


def test_a_unit_hidden_in_a_name_is_not_passed_over(tmp_path):
    with pytest.raises(InputError, match='Add unit = "rpm" or "rad/s"'):
        read(tmp_path, "time,speed_rpm\n0,60\n90,60\n", "rad/s", column="speed_rpm")


@pytest.mark.parametrize(
    ("heading", "into", "value"),
    [
        *(
            (h, "K", 283.15)
            for h in ("Temp°C", "T (deg C)", "T [C]", "T ºC avg", "T (℃)", '"T, °C (S/N: 7)"')
        ),
        *(
            (h, "V", 0.01)
            for h in ("U (mV) avg", "[mV] U", "U (mv)", "U (mV) (avg)", "U {mV}", "U/mV")
        ),
        ("T (degrees F)", "K", (10 + 459.67) / 1.8),
        ("speed (kph)", "m/s", 10 / 3.6),
        ("duty %", "1", 0.1),
        ("a (g)", "m/s^2", 98.0665),
        *((h, "m", 10) for h in ("rod_position", "x_m", "x_min", "x[2]", "der(s)", "h", "f_1")),
        *((h, "m/s", 10) for h in ("v_cm", "speed_m_s", "v (left) avg")),
        *((h, "K", 10) for h in ("T_K", "T_in", "C", "TC1", "Temperature")),
    ],
)
def test_a_heading_is_converted_where_its_unit_is_beyond_doubt(tmp_path, heading, into, value):
    table, _ = read(tmp_path, f"time,{heading}\n0,10\n90,10\n", into, column=None)
    assert table(0) == pytest.approx(value)


@pytest.mark.parametrize(
    ("heading", "into"),
    [
        *((h, "K") for h in ("temp_c", "temp_F", "TempC", "TEMPF", "T_degC_avg", "T celsius")),
        *((h, "V") for h in ("Voltage-mV", "VoltagemV", "mV", "u_mv_1", "u.kV", "I (mA) avg")),
        *((h, "m/s") for h in ("speed_kmh", "speed_km_h", "Speed km/h", "SpeedMph", "n_rpm")),
        *((h, "rad/s") for h in ("RPM", "w_deg_per_s", "rpm motor", "f_Hz")),
        ("mass_g", "kg"),
        ("level_pct", "1"),
        ("flow_lpm", "m^3/s"),
    ],
)
def test_any_other_heading_that_shows_a_unit_is_asked_about(tmp_path, heading, into):
    with pytest.raises(InputError, match="in its heading looks like a unit"):
        read(tmp_path, f"time,{heading}\n0,10\n90,10\n", into, column=None)
    assert read(tmp_path, None, into, column=None, unit=into)[0](0) == 10


def test_a_gain_that_already_converts_the_unit_is_not_doubled(tmp_path):
    text = "time,U (mV) avg\n0,500\n90,500\n"
    assert read(tmp_path, text, column=None, gain=0.001)[0](0) == 0.5
    with pytest.raises(InputError, match="looks like a unit"):
        read(tmp_path, text, column=None, gain=2)


@pytest.mark.parametrize("rate", [2, 10])
@pytest.mark.parametrize("stamp", ["12:00:{:02}", "{}", "2024-01-31 12:{:02}"])
def test_a_clock_coarser_than_the_rows_is_refused_until_they_are_spread(tmp_path, stamp, rate):
    rows = range(1, 8 * rate - 1)
    text = "time,u\n" + "".join(f"{stamp.format(n // rate)},{n}\n" for n in rows)
    with pytest.raises(InputError, match=r"column time: .*coarser than the rows"):
        read(tmp_path, text, stop=1)
    table, _ = read(tmp_path, None, stop=1, repeated_times="spread", from_first_row=True)
    tick = 60 if "2024" in stamp else 1
    assert table.times == pytest.approx([tick * (n - 1) / rate for n in rows])
    assert read(tmp_path, None, stop=1, repeated_times="jumps")[0].times[-1] == 7 * tick


@pytest.mark.parametrize("ends", ["{n},{m}\n{n},{n}\n", "{n},1\n{n},0\n"], ids=["stairs", "saw"])
def test_a_jump_at_every_time_is_no_coarse_clock(tmp_path, ends):
    text = "time,u\n0,0\n" + "".join(ends.format(n=n, m=n - 1) for n in range(1, 9))
    assert "8 repeated times as jumps" in read(tmp_path, text, stop=8)[1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,volts\n0,1\n90,2\n", "has no column u. Choose from volts"),
        ("time,u,u\n0,1,1\n90,2,2\n", "columns 2 and 3 are all called u"),
        ("time,u\n0,1\n50,1\n40,2\n90,2\n", "row 4, column time: time runs backwards"),
        ("time,u\n0,1\n\n50,\n90,2\n", "row 4, column u: the cell is empty"),
        ("time,u\n0,\n50,1\n90,2\n", "row 2, column u: the cell is empty"),
        ("time,u\n,1\n50,1\n90,2\n", "row 2, column time: the cell is empty"),
        ("time,u\nx,1\n50,1\n90,2\n", "row 2, column time: 'x' is not a number"),
        ("time,u\n0,1\n50,NaN\n90,2\n", "row 3, column u: 'NaN' is not a number"),
        ("time,u\n0,1\n#N/A,1\n90,2\n", "row 3, column time: '#N/A'"),
        ("time,u\n0,1\n50,1_0\n90,2\n", "row 3, column u: '1_0'"),
        ("time,u\n0,1\n60,2\n", "row 3: the table ends at 60 s, but the run at 90 s"),
        ("time,u\n0,1\n50,1,5\n90,2\n", "row 3: has 3 cells under 2 names"),
        ("time;u\n0;0.5\n50;1,5\n90;2\n", "row 3, column u: .* differ in their decimal mark"),
        ('time,u,note\n0,1,"a\n50,1,b\n90,2,c\n', "row 2: a quote is not closed"),
        ("time,u\n0,1\nbreak\n90,2\n", "row 3: 'break' stands among the values"),
        ("time,u [A]\n0,1\n90,2\n", "A does not convert to V"),
        ("0,1\n90,2\n", "row 1: values come before any names"),
        ("", "holds no rows"),
        ("Y_Unit_Label,mV\nRate,5\nX0,0,0\ntime,u\n0,1\n90,2\n", "mV in its heading"),
        ("time,u,i\n0,0,1\n50,6,1\n90,1", "row 4: the last line seems cut off, at '1'"),
        ("time,u\n0,0.00\n9,0.25\n50,6.00\n90,12.", "row 5: the last line seems cut off"),
        ("t,u\n0,1.0e-03\n9,2.5e-03\n50,6.0e-03\n90,1.2", "row 5: the last line seems cut"),
        ("time,u\n2O24-01-01 0:00,1\n2024-01-01 0:01,1\n2024-01-01 0:03,2\n", "row 2"),
        ("time,u\n0,1\n9,1\ntime,v\n50,1\n60,1\n90,2\n", "row 4: 'time' stands among"),
        ("t,u\n27.02.24,1\n28.02.24,1\n30.02.24,1\n", "row 4, column t: there is no date"),
        ("t,u\n1:59:00 CET,1\n3:01:00 CEST,2\n", "row 3, column t: .* not a time like"),
        ("#1\ndouble t(3,2)\n0 1\n90 2\n", "row 2: t is declared with 3 rows of 2 numbers, but 4"),
        (b"PK\x03\x04broken", "is no .xlsx workbook"),
    ],
)
def test_a_fault_is_named_with_its_row(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(st.sampled_from([form for form in FORMS.values() if isinstance(form, str)]), st.data())
def test_a_damaged_table_is_read_or_gets_a_typed_error(tmp_path_factory, text, data):
    for _ in range(data.draw(st.integers(1, 3))):
        place = data.draw(st.integers(0, len(text)))
        patch = data.draw(st.text(',;.:"\n\t -e09#[(/', max_size=3))
        text = text[:place] + patch + text[place + data.draw(st.integers(0, 4)) :]
    try:
        table, _ = read(tmp_path_factory.getbasetemp(), text)
    except InputError:
        return
    assert all(map(math.isfinite, [*table.times, *table.values]))
    assert table.times.tolist() == sorted(table.times)


@pytest.mark.parametrize("cell", ["NaN", "#DIV/0!", "about 0"])
def test_a_bad_first_row_is_named_beside_a_column_of_words(tmp_path, cell):
    with pytest.raises(InputError, match=f"row 2, column time: '{cell}' is not a number"):
        read(tmp_path, f"time,u,note\n{cell},1,a\n1,2,b\n90,3,c\n", column="u")
