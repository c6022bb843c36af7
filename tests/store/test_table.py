import itertools
import tracemalloc
from math import nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robotd.errors import InputError
from robotd.store.table.rows import MAX_LINE_CHARACTERS, Table, resample

CLEAN = "Left Speed,a[0]\n0.5,1500\n-2,0.0001\n1.125,3\n"
VALUES = [[0.5, 1500], [-2, 0.0001], [1.125, 3]]
NAMES = ["Left Speed", "a[0]"]


@pytest.fixture(scope="module")
def table_of(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("tables"), itertools.count()

    def write_and_open(text, expected=NAMES, decimal=None):
        path = folder / f"{next(numbers)}.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return Table(path, expected, decimal)

    return write_and_open


def values(table, names=NAMES):
    columns = [table.names.index(name) for name in names]
    return [[table.number(row, column) for column in columns] for row in table]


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
        ("x y z\n1 2 3\n1 2 3\n1 2", 4, "2 cells"),
        ("x,y\n1,2\nlost,link\n1,2\n1,2\n1,2\n", 3, "'lost' is not a number"),
        ("x,y\n1,2\nend", 3, "1 cells"),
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
        assert all(len(row.cells) == len(table.names) for row in table)
    except InputError as error:
        assert error.location.file.endswith(".csv")


def test_rows_are_streamed(table_of):
    table = table_of("x,y\n" + "0.123456789,0.123456789\n" * 30_000)
    tracemalloc.start()
    rows = sum(1 for _ in table)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (rows, table.progress) == (30_000, 1)
    assert peak_bytes < 200_000


def resampled(table_of, times, unit):
    table = table_of("t,x\n" + "".join(f"{time},{row}\n" for row, time in enumerate(times)))
    return list(resample(table, 0, unit, 100))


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
    assert [int(tick.row.cells[1]) for tick in resampled(table_of, times, unit)] == rows


def test_a_long_silence_is_a_break(table_of):
    ticks = resampled(table_of, [0, 0.02, 1e9, 1e9 + 0.01], "s")
    assert [(tick.is_new, tick.after_gap) for tick in ticks] == [(1, 0), (0, 0), (1, 0), (1, 1), (1, 0)]


@pytest.mark.parametrize(
    ("times", "words"),
    [([1, 0], "backward"), ([0, "noon"], "no time"), ([0, ""], "no time"), ([0, "12:00"], "no time")],
)
def test_bad_times_are_refused(table_of, times, words):
    with pytest.raises(InputError, match=f":3: .*{words}"):
        resampled(table_of, times, "s")
