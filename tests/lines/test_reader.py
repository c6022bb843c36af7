"""Lines become values: every sound spelling, no garbage, nothing stale, and no answer in another's place."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robotd.config.lines import MAX_LINE_BYTES, DeviceConfig
from robotd.config.loader import parse_yaml
from robotd.robot.devices import MS
from robotd.robot.lines.reader import LineReader

TEXT = 'lines: ["L {light} {heat}"]'
JSON = "lines: [{when: {T: 1001}, json: {a: light, deep.b.1: heat}}]"
POLLED = 'lines: [{ask: "a 0\\r", pattern: "{light}"}, {ask: "a 1\\r", pattern: "{heat}"}]'


def reader_of(text):
    return LineReader(parse_yaml(text, "board.yaml", DeviceConfig).value)


def read(text, data):
    reader = reader_of(text)
    return [report.values for report in reader.feed(0, b"\n" + data)], reader.garbled_lines


@pytest.mark.parametrize(
    ("text", "data", "values"),
    [
        (TEXT, b"L 12 -3.5\n", [12, -3.5]),
        (TEXT, b"  L\t+.5   1e3 \r\n", [0.5, 1000]),
        (TEXT, b"L 1 2\r", [1, 2]),
        (TEXT, b"L nan ovf\n", [None, None]),
        (TEXT, b"L -inf 1e999\n", [None, None]),
        (TEXT, b"L True false\n", [1, 0]),
        ('lines: ["S,{_},{a},{b}"]', b"S,word, 1 , 2\n", [1, 2]),
        ('lines: ["T: {a}°C (x{b})"]', "T: 21.5°C (x2)\n".encode(), [21.5, 2]),
        (f"{TEXT}\nsignals: {{heat: {{scale: 0.5, offset: -40}}}}", b"L 1 100\n", [1, 10]),
        ('lines: ["{voltage}"]\nsignals: {voltage: {scale: 0.01, unit: V}}', b"1140\n", [11400]),
        (JSON, b'{"deep":{"b":[0,true]},"more":"x","a":2,"T":1001}\n', [2, 1]),
        (JSON, b'{"T":1001,"a":null,"deep":{"b":[0,NaN]}}\n', [None, None]),
    ],
)
def test_a_sound_line_is_read(text, data, values):
    assert read(text, data) == ([values], 0)


@pytest.mark.parametrize(
    ("text", "data"),
    [
        *(
            (TEXT, line)
            for line in (b"L 12", b"L 1 2 3", b"L 1 2L 1 2", b"L 1.2.3 4", b"L 1,5 2", b"L \xb2 2")
        ),
        (TEXT, b"L 1 " + b"2" * MAX_LINE_BYTES),
        (JSON, b'{"T":1001,"a":1}'),
        (JSON, b'{"T":1001,"a":"1","deep":{"b":[0,1]}}'),
        (JSON, b'{"T":1001,"a":1,"deep":{"b":[0,1]'),
        (JSON, b"[" * 1000),
        (JSON, b"1001"),
    ],
)
def test_a_garbled_line_is_dropped_and_counted(text, data):
    assert read(text, data + b"\n") == ([], 1)


def test_other_messages_are_no_fault():
    assert read(JSON, b'{"T":129}\n\r\n') == read(f"{TEXT}\nignore: ['# *']", b"# hello\n") == ([], 0)


def test_the_end_of_a_line_is_not_taken_for_a_line():
    reader = reader_of('lines: ["{a} {b}"]')
    assert not reader.feed(0, b"12 7\n")  # The port was opened in the middle of "512 7".
    assert reader.feed(0, b"512 7\n51")[0].values == [512, 7]
    assert [report.values for report in reader.feed(2000 * MS, b"9 8\n519 8\n")] == [[519, 8]]


@pytest.mark.parametrize(("every_ms", "lasts_ms"), [(10, 150), (100, 300), (1000, 3000)])
def test_a_value_lasts_for_three_of_its_usual_gaps(every_ms, lasts_ms):
    reader = reader_of(TEXT)
    for count in range(5):
        reader.feed((count - 4) * every_ms * MS, b"L 1 2\n")
    reader.feed((lasts_ms - 1) * MS, b"garbage\n")
    assert reader.values == [1, 2]
    reader.feed(lasts_ms * MS, b"garbage\n")
    assert reader.values == [None, None]


@settings(max_examples=40)
@given(st.lists(st.sampled_from(["sound", "sound", "lost", "garbled", "late"]), max_size=20))
def test_an_answer_never_passes_for_its_neighbour(fates):
    reader, wire, fates = reader_of(POLLED), [], iter(fates)
    for tick in range(500):
        data = b""
        while wire and wire[0][0] <= tick:
            data += wire.pop(0)[1]
        for report in reader.feed(tick * 10 * MS, data):
            assert report.values[report.kind] == 100 + report.kind
        for pin in reader.to_send(tick * 10 * MS).replace(b"a ", b"").split():
            if (fate := next(fates, "sound")) != "lost":
                wire.append(
                    (tick + (6 if fate == "late" else 1), b"1?\n" if fate == "garbled" else b"10%s\n" % pin)
                )
    assert reader.values == [100, 101]


def test_start_lines_are_repeated_until_it_speaks_and_after_a_restart():
    reader, times = reader_of(f"{TEXT}\nstart: [go]"), []
    for tick in range(600):
        reader.feed(tick * 10 * MS, b"L 1 2\n" * (150 <= tick < 400 or tick >= 470))
        if sent := reader.to_send(tick * 10 * MS):
            times.append((tick, sent))
    assert times == [(tick, b"go\n") for tick in (0, 100, 150, 449, 470)]


def text_line(number):
    return b"L %d 7\r\n" % number


def json_line(number):
    return json.dumps({"T": 1001, "a": number, "deep": {"b": [0, 7]}}).encode() + b"\n"


garbage = st.lists(st.binary(max_size=40) | st.integers(-30, 30) | st.just(b"9" * 1100), max_size=6)


@pytest.mark.parametrize(("text", "line"), [(TEXT, text_line), (JSON, json_line)], ids=["text", "json"])
@settings(max_examples=60)
@given(garbage, st.lists(st.integers(-9999, 9999), min_size=3, max_size=6), st.integers(1, 30))
def test_any_chunking_and_any_garbage(text, line, pieces, numbers, chunk):
    cut = (p if isinstance(p, bytes) else line(5)[p:] if p < 0 else line(5)[:p] for p in pieces)
    data = b"".join([*cut, *map(line, numbers)])
    whole, chunked = reader_of(text), reader_of(text)
    found = whole.feed(0, data)
    assert [
        report for at in range(0, len(data), chunk) for report in chunked.feed(0, data[at : at + chunk])
    ] == found
    assert chunked.garbled_lines == whole.garbled_lines
    assert [report.values for report in found[1 - len(numbers) :]] == [[number, 7] for number in numbers[1:]]


def test_a_line_without_an_end_is_not_hoarded():
    reader = reader_of(TEXT)
    for _ in range(50):
        assert not reader.feed(0, b"L 1 2" * 100)
        assert len(reader.pending) <= MAX_LINE_BYTES
    assert reader.garbled_lines == 1
