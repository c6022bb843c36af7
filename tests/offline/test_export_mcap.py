import csv
import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from mcap.reader import make_reader

from robotd.errors import InputError
from robotd.offline.replay.command import Replay, replay
from tests.support.recordings import AGENT, Run


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def exported(*inputs, **options):
    """By topic, each message's time and fields, which its schema must name and allow."""
    replay(Replay(inputs, export=Path("out.mcap"), **options))
    topics, validators = {}, {}
    with Path("out.mcap").open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        summary = reader.get_summary()
        assert len(summary.channels) == 2
        for number, schema in summary.schemas.items():
            Draft202012Validator.check_schema(described := json.loads(schema.data))
            validators[number] = Draft202012Validator(described | {"additionalProperties": False})
        for schema, channel, message in reader.iter_messages():
            assert (schema.encoding, channel.message_encoding) == ("jsonschema", "json")
            fields = json.loads(message.data, parse_constant=pytest.fail)
            validators[schema.id].validate(fields)
            topics.setdefault(channel.topic, []).append((message.log_time, fields))
    return topics


def test_it_holds_what_the_csv_holds_across_a_change_of_config():
    Run(Path("state")).run(1.5).close()
    Run(Path("state"), AGENT + "demons: {turning: {beta: 0.1, z: wheel_right}}").run(1.5).close()
    topics = exported(Path("state"), from_s=1)
    replay(Replay([Path("state")], export=Path("out.csv"), from_s=1))
    with Path("out.csv").open(newline="") as file:
        rows = [{name: float(cell) for name, cell in row.items() if cell} for row in csv.DictReader(file)]
    assert "ahead" in rows[0] and "turning" in rows[-1]
    for at, (row, signals, predictions) in enumerate(
        zip(rows, topics["/signals"], topics["/predictions"], strict=True)
    ):
        assert signals[0] == predictions[0] == (100 + at) * 10_000_000
        assert signals[1] | predictions[1] == pytest.approx(row)


def test_unknown_values_are_left_out_and_names_are_kept():
    Path("log.csv").write_text('x,"say ""hi"""\n1,2\n,3\n')
    Path("a.yaml").write_text("features: []\ndemons: {'<b>': {beta: [0.5], z: x}, other: {beta: 1, z: x}}")
    topics = exported(Path("log.csv"), config=Path("a.yaml"), demons=["<b>"])
    assert [fields for _, fields in topics["/signals"]] == [
        {"tick": 0, "x": 1, 'say "hi"': 2}, {"tick": 1, 'say "hi"': 3},
    ]  # fmt: skip
    assert list(topics["/predictions"][0][1]) == ["<b>[beta=0.5]"]


def test_it_replaces_an_earlier_export_but_never_a_recording():
    [recording] = Run(Path("state")).run(1).close().files
    exported(recording)
    assert len(exported(recording, to_s=0.5)["/signals"]) == 50
    Path("out.mcap").write_bytes(recording.read_bytes())
    with pytest.raises(InputError, match="exists already"):
        exported(recording)
    assert Path("out.mcap").read_bytes() == recording.read_bytes()


def test_a_reading_that_has_not_arrived_is_left_out():
    first, *_, last = exported(*Run(Path("state")).run(1).close().files)["/signals"]
    assert "voltage" not in first[1] and last[1]["voltage"] > 0
