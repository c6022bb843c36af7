import itertools
import tracemalloc
from math import nan
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robotd.errors import InputError
from robotd.store.table import rows as rows_module
from robotd.store.table.log import Log, TableOptions
from robotd.store.table.rows import MAX_LINE_CHARACTERS, Table

CLEAN = "Left Speed,a[0]\n0.5,1500\n-2,0.0001\n1.125,3\n"
VALUES = [[0.5, 1500], [-2, 0.0001], [1.125, 3]]
NAMES = ["Left Speed", "a[0]"]


@pytest.fixture(scope="module")
def table_of(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("tables"), itertools.count()

    def write_and_open(text, expected=NAMES, **options):
        path = folder / f"{next(numbers)}.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return Log(path, expected, TableOptions(**options))

    return write_and_open


def values(table, names=NAMES):
    return [row for block in table.ticks(names, (), (), 100) for row in block.readings.tolist()]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "   ").replace("Left Speed", '"Left Speed"'),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ",").replace("1500", "1.500"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", " \t\n\n,\n"),
        CLEAN.replace("0.0001", "1E-4").replace("-2", "\u22122"),
        CLEAN.replace("1500", '"1,500"'),
        CLEAN.replace("1500", "1\u202f500"),
        CLEAN.replace("0.5", '"0,5"').replace("1.125", '"1,125"'),
        CLEAN.upper(),
        "Hallway run\n\n" + CLEAN,
        "Hallway run,\nRate,100\n,\n" + CLEAN,
        "Hallway, by night\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "# " + CLEAN,
        "#" + CLEAN,
        CLEAN.replace("-2", "#paused\n#7,7\n-2"),
        CLEAN.replace("-2", "\ufeffLeft Speed,a[0]\n-2"),
        "# by the door\n" + CLEAN.replace("-2", '# paused, 5" off\n-2'),
        CLEAN.replace("\n0.5", "\nmm/s,V\n0.5"),
        CLEAN.replace("\n0.5", "\nmm/s,-\n0.5"),
        CLEAN.replace("\n0.5", "\n----------,----\n0.5"),
        CLEAN.replace("-2", "Left Speed,a[0]\n-2"),
        ",Left Speed,a[0]\n0,0.5,1500\n1,-2,0.0001\n2,1.125,3\n",
        'a[0],Left Speed,note\n1500,0.5,"one; two,\n""three"""\n0.0001,-2\n3,1.125,5" wheel\n',
    ],
)
def test_a_table_as_people_save_it_equals_the_clean_one(table_of, text):
    assert values(table_of(text)) == VALUES


@pytest.mark.parametrize("top", ["x,y\nmm/s,V\n", "x,y\n[lux],-\n", "Hallway, by night\nx,y\n"])
def test_the_header_is_found_though_the_config_names_no_column(table_of, top):
    assert table_of(top + "1,2\n3,4\n", ()).names == ["x", "y"]


def test_a_single_column_with_decimal_commas(table_of):
    assert values(table_of("Left Speed\n0,5\n2\n1,25\n"), ["Left Speed"]) == [[0.5], [2], [1.25]]


def test_a_table_saved_by_numpy(table_of, tmp_path):
    np.savetxt(tmp_path / "t", VALUES, header="x y")
    assert values(table_of((tmp_path / "t").read_text()), "xy") == VALUES


def test_missing_cells_and_truths(table_of):
    read = values(table_of("x,y\nNA,\n,TRUE\n#N/A,false\n-inf,1\n"), "xy")
    np.testing.assert_array_equal(read, [[nan, nan], [nan, 1], [nan, 0], [nan, 1]])


@pytest.mark.parametrize(("decimal", "expected"), [("comma", [1.5, 1500]), ("point", [1500, 1.5])])
def test_the_decimal_mark_can_be_stated(table_of, decimal, expected):
    assert values(table_of("x;y\n1,500;1.500\n", decimal=decimal), "xy") == [expected]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("x;y\n1;2\n1,500;3\n", 3, "column 'x': '1,500' could mean 1.500 or 1500. Say which with --decimal"),
        ("x;y\n1;2\n1.500;3\n", 3, "could mean"),
        ("x\ty\n0.5\t2\n1\t1,500\n", 3, "could mean"),
        ("x,y\n1,2\n\n3,12 mm\n", 4, "column 'y': '12 mm' is not a number"),
        ("x,y\n0,5,1,5\n0,7,1,5\n", 2, "4 cells, and the header on line 1 has 2"),
        ("x y z\n1 2 3\n1 2 3\n1 2\n1 2 3", 4, "2 cells"),
        ("x,y\n1,2\nlost,link\n1,2\n1,2\n1,2\n", 3, "'lost' is not a number"),
        ("x y\n1,2\n3,4\n", 1, "the header has spaces, and the rows have commas"),
        ("x, y\n1 2\n3 4\n", 1, "the header has commas, and the rows have spaces"),
        ("x;y\n1,2\n3,4\n", 1, "the header has semicolons, and the rows have commas"),
        ("1,2\n3,4\nlost,link\n5,6\n7,8\n", None, "no header"),
        ("true,false\nfalse,true\n", None, "no header"),
        ("x,y,x\n1,2,3\n", 1, "two columns are named 'x'"),
        ('x,y,note\n1,2,\n3,4,"open\n5,6,\n', 3, "never closed"),
        ("t,x,y\n0,1,2\n1,1,2\nTotal,2,4\n", 4, "sums up"),
        ("t,x,y\n9:00:00,1,2\n9:00:01,1,2\nTotal,2,4\n", 4, "sums up"),
        ("x,y\n1,2\n#DIV/0!,2\n", 3, "'#DIV/0!' is not a number"),
        ("x,y\n1,2\n" + "1" * (MAX_LINE_CHARACTERS + 1), 3, "longer than the limit"),
        ("1,2\n3,4\n", None, "no header"),
        ("x,y\n", None, "no header"),
        ("", None, "no header"),
        (b"x,y\n1,2\xff\n", None, "UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_doubtful_table_gets_its_line_and_cause(table_of, text, line, words):
    with pytest.raises(InputError) as caught:
        values(table_of(text, "xy"), "xy")
    assert caught.value.location.line == line
    assert words in str(caught.value)


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*'xy1,;\t "#.-\n\n\0', "x,y\n", "1,2\n", "1,500"]), max_size=25).map("".join)
)
def test_any_text_gives_rows_or_a_message(table_of, text):
    try:
        table = table_of(text)
        assert all(len(row) == len(table.numeric) for row in values(table, table.numeric))
    except InputError as error:
        assert error.location.file.endswith(".csv")


def test_rows_are_streamed(table_of):
    table = table_of("x,y\n" + "0.123456789,0.123456789\n" * 200_000)
    tracemalloc.start()
    rows = sum(len(block.readings) for block in table.ticks("xy", (), (), 100))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (rows, table.progress) == (200_000, 1)
    assert peak_bytes < 1_500_000  # of the 3.2 MB that its numbers take


def resampled(table_of, times, unit):
    """Each tick's row, and the ticks that follow a break."""
    text = "t,x\n" + "".join(f"{time},{row}\n" for row, time in enumerate(times))
    blocks = list(table_of(text, time_column="t", time_unit=unit).ticks("x", (), (), 100))
    rows = [row for block in blocks for row in block.readings[:, 0]]
    return rows, np.flatnonzero(np.concatenate([block.after_gap for block in blocks])).tolist()


@pytest.mark.parametrize(
    ("times", "unit", "rows"),
    [
        ([0, 25, 26, 50], "ms", [0, 0, 0, 2, 2, 3]),
        ([0, 5, 10, 15, 20], "ms", [0, 2, 4]),
        ([f"{1_700_000_000 + n / 100:.2f}" for n in range(200)], "s", list(range(200))),
        (["2025-03-01T23:59:59.99", "2025-03-02 00:00:00.01"], "s", [0, 0, 1]),
        (["12:00:00.00", "12:00:00.03"], "s", [0, 0, 0, 1]),
        (["9:59:59.99", "10:00:00.01"], "s", [0, 0, 1]),
        (["00:59.99", "01:00.01"], "s", [0, 0, 1]),
        (["12:00:00.00Z", "13:00:00.02+01:00"], "s", [0, 0, 1]),
    ],
)
def test_a_tick_gets_the_latest_row_that_is_not_in_its_future(table_of, times, unit, rows):
    assert resampled(table_of, times, unit) == (rows, [])


def test_a_long_silence_is_a_break(table_of):
    assert resampled(table_of, [0, 0.02, 1e9, 1e9 + 0.01], "s") == ([0, 0, 1, 2, 3], [3])


@pytest.mark.parametrize(
    ("times", "words"),
    [([1, 0], "backward"), ([0, "noon"], "no time"), ([0, ""], "no time"), ([0, "12:00"], "no time")],
)
def test_bad_times_are_refused(table_of, times, words):
    with pytest.raises(InputError, match=f":3: .*{words}"):
        resampled(table_of, times, "s")


def test_rows_out_of_order_are_no_restart(table_of):
    with pytest.raises(InputError, match=r":5: time runs backward by 0\.01 s"):
        resampled(table_of, [0, 0.01, 0.03, 0.02], "s")


@pytest.mark.parametrize(
    ("times", "words"),
    [([0, 10, 20], "Add --time-unit ms or"), ([1286293951252, 1286293951255], r"Add --time-unit ms\.")],
)
def test_times_in_another_unit_name_it(table_of, times, words):
    with pytest.raises(InputError, match=words):
        resampled(table_of, times, "s")


def test_only_an_empty_cell_is_held_and_not_across_a_break(table_of):
    table = table_of("t,x,y\n0,1,\n0.01,,2\n0.02,NaN,\n0.03,,\n9,3,\n", time_column="t")
    np.testing.assert_array_equal(values(table, "xy"), [[1, nan], [1, 2], [nan, 2], [nan, 2], [3, nan]])


def test_a_column_of_numbers_with_units_is_not_dropped_silently(table_of):
    table = table_of("x,y,note\n1,20 mm,on\n2,21 mm,off\n")
    assert [event.fields["names"] for event in table.events] == [["y"]]


def test_the_ticks_before_a_bad_row_are_given(table_of):
    blocks = table_of("x,y\n1,2\n3,4\n5,six\n7,8\n").ticks("xy", (), (), 100)
    assert next(blocks).readings.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(InputError, match=":4:"):
        next(blocks)


def test_doubt_in_an_unused_column_matters_only_if_it_is_shown(table_of):
    [block] = table_of("x;y\n1;1,500\n").ticks("x", "y", (), 100)
    with pytest.raises(InputError, match="could mean"):
        block.shown()


ODD_LINES = [
    ",,",
    "",
    " ",
    "# note",
    "Total,1,2",
    "x,y,z",
    "done",
    "9,1",
    '{t},"1\n",2',
    "{t},1,2,",
    "{t},1,2,3",
]
ODD_CELLS = ["", " ", "nan", "inf", "1e999", "1_0", "true", " 4 ", "5;", "0x1", "1d3", "\u22122", "a", "1 2"]


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from(["{t},1.5,-2"] * 20 + ODD_LINES + ["{t},7," + cell for cell in ODD_CELLS])),
    st.sampled_from([None, "x"]),
    st.sampled_from([1, 30]),
    st.booleans(),
)
def test_reading_in_bulk_changes_nothing(table_of, lines, time_column, characters, commas):
    text = "x,y,z\n0,0.5,0\n" + "".join(line.format(t=row / 70) + "\n" for row, line in enumerate(lines))
    text = text.replace(",", ";").replace(".", ",") if commas else text

    def read():
        ticks = []
        try:
            table = table_of(text, "xyz", time_column=time_column)
            for block in table.ticks("y", "z", (), 100):
                ticks += np.column_stack([block.readings, block.shown(), block.after_gap]).tolist()
        except InputError as error:
            return str(ticks), error.cause, error.location.line
        return str(ticks), [event.fields | {"file": ""} for event in table.events]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Table, "_in_bulk", lambda *_: None)
        careful = read()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rows_module, "BLOCK_CHARACTERS", characters)
        assert read() == careful


def test_plain_rows_are_read_in_bulk(table_of, monkeypatch):
    monkeypatch.delattr(Table, "_cell_by_cell")
    table = table_of("t,x,note,\n9:00:00.00,1.5,on,\n9:00:00.02,2,off,\n", time_column="t")
    assert values(table, "x") == [[1.5], [1.5], [2]]
    np.testing.assert_array_equal(values(table_of("x;y\n0,5;\n1,500;TRUE\n"), "xy"), [[0.5, nan], [1.5, 1]])


def sample(name, expected=("left", "right"), **options):
    return Log(Path(__file__).with_name("tables") / name, expected, TableOptions(**options))


EIGHT = list(range(20, 28))
EVERY_20_MS = sorted(EIGHT * 2)[:-1]


@pytest.mark.parametrize("expected", [("left", "right"), ()])
@pytest.mark.parametrize(
    ("name", "options", "right", "warned_lines"),
    [
        ("topics-in-turn.csv", {"time_column": "t"}, [nan] * 5 + [5] * 91, [2]),
        ("row-end-semicolon.csv", {}, EIGHT, []),
        ("no-header.csv", {"columns": "t, left, right"}, EIGHT, []),
        ("no-header-signs.csv", {"columns": ["left", "right"]}, [4, -3, 7, 9, 11], []),
        ("no-header-banner.log", {"columns": "left,right"}, np.add(EIGHT, 0.25), [10]),
        ("comma-header-space-rows.txt", {"columns": "a,b,right"}, EIGHT, []),
        ("nanoseconds.csv", {"time_column": "t", "time_unit": "ns"}, EVERY_20_MS, []),
        ("clock-restarts.csv", {"time_column": "t"}, EIGHT, [6]),
        ("slash-date.csv", {"time_column": "t"}, EVERY_20_MS, []),
        ("two-runs.log", {}, [21, 22, 23, 24, 25], [6]),
    ],
)
def test_logs_as_people_have_them(name, expected, options, right, warned_lines):
    table = sample(name, expected, **options)
    np.testing.assert_array_equal(np.ravel(values(table, ["right"])), right)
    assert [event.fields["first_line"] for event in table.events] == warned_lines


@pytest.mark.parametrize("expected", [("left", "right"), ()])
@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("no-header.csv", {}, "has no header.*--columns"),
        ("no-header-signs.csv", {}, "has no header.*--columns"),
        ("no-header-banner.log", {}, "has no header.*--columns"),
        ("no-header.csv", {"columns": "left,right"}, "--columns names 2, and the rows of numbers have 3"),
        ("no-header.csv", {"columns": "a,a,b"}, "two columns are named 'a'"),
        ("nanoseconds.csv", {"time_column": "t"}, r"Add --time-unit ns\."),
        ("comma-header-space-rows.txt", {}, "the separators differ: the header has commas"),
    ],
)
def test_logs_that_need_a_word_from_their_owner(name, expected, options, words):
    with pytest.raises(InputError, match=words):
        sample(name, expected, **options)
