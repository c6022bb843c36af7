import sqlite3
import sys
from contextlib import closing
from math import inf, nan

import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from robotd import api
from robotd.errors import InputError
from robotd.offline.replay.files import find_inputs
from robotd.offline.sweep.run import Sweep, sweep
from robotd.store.table.log import Log, TableOptions
from robotd.web.report.command import Report, report
from tests.support.dashboards import data_of

START_NS = 1_700_000_000 * 10**9
CONFIG = "features: [{tiles: {lamp.data: [0, 1]}}]\ndemons: {next: {beta: 1, z: 2 * lamp.data}}\n"


def type_store(store):
    types = get_typestore(store)
    types.register(
        get_types_from_msg("uint8 LOW=1\nfloat32 volts\nbool[] flags\nstring note", "lab/msg/Cell")
    )
    return types


ROS1, ROS2 = type_store(Stores.ROS1_NOETIC), type_store(Stores.ROS2_HUMBLE)


def message(kind, types=ROS2, **given):
    """Fields that are not given are zero or empty."""
    kind = kind.replace("/", "/msg/") if "/msg/" not in kind else kind
    fields = {}
    for name, (node, detail) in types.fielddefs[kind][1]:
        if node.name == "NAME":
            fields[name] = given[name] if name in given else message(detail, types)
        elif node.name == "BASE":
            fields[name] = given.get(name, "" if detail[0] == "string" else 0)
        elif detail[0][0].name == "NAME" or detail[0][1][0] == "string":
            fields[name] = given.get(name, [])
        else:
            fields[name] = np.array(given.get(name, [0] * detail[1]), detail[0][1][0])
    return types.types[kind](**fields)


def write_bag(folder, timed, storage="MCAP", compression=None):
    """`timed` holds milliseconds, a topic and its message."""
    if storage == "ROS1":
        path, types, serialize = folder / "run.bag", ROS1, ROS1.serialize_ros1
        writer = rosbag1.Writer(path)
    else:
        path, types, serialize = folder / "run", ROS2, ROS2.serialize_cdr
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        kinds = {topic: each.__msgtype__ for _, topic, each in timed}
        connections = {topic: writer.add_connection(topic, kinds[topic], typestore=types) for topic in kinds}
        for time_ms, topic, each in timed:
            writer.write(connections[topic], START_NS + time_ms * 10**6, serialize(each, kinds[topic]))
    return path


def signals(path, names=None):
    log = Log(find_inputs([path])[0])
    names = names or log.names
    values = np.concatenate([block.readings for block in log.ticks(names, (), (), 100)])
    return dict(zip(names, values.T.tolist(), strict=True))


def blinking(types=ROS2):
    return [(10 * tick, "/lamp", message("std_msgs/Bool", types, data=tick % 2)) for tick in range(400)]


@pytest.mark.parametrize(
    ("storage", "compression"),
    [("ROS1", None), ("SQLITE3", None), ("MCAP", None), ("SQLITE3", "FILE"), ("SQLITE3", "MESSAGE")],
)
def test_a_bag_in_each_format_is_learned_from_reported_and_swept(tmp_path, storage, compression):
    bag = write_bag(tmp_path, blinking(ROS1 if storage == "ROS1" else ROS2), storage, compression)
    (config := tmp_path / "c.yaml").write_text(CONFIG)
    run = api.run_config(config, bag)
    assert run.signals["lamp.data"].tolist() == [0, 1] * 200
    assert run.predictions["next"][-2:] == pytest.approx([2, 0], abs=0.1)
    report(Report([bag], tmp_path / "report.html", config))
    assert "next" in (tmp_path / "report.html").read_text()
    sweep(Sweep(config, ["learning.rate=0.1,0.5"], tmp_path / "sweep", [bag], serial=True))
    assert "next" in "".join(file.read_text() for file in (tmp_path / "sweep").glob("*.csv"))


@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
def test_a_ros_2_file_is_read_without_its_folder(tmp_path, storage):
    [file] = write_bag(tmp_path, blinking(), storage).glob("run*")
    assert (
        api.run_config({"features": [], "demons": {"d": {"beta": 1, "z": "lamp.data"}}}, file).tick[-1] == 399
    )


def test_fields_are_held_between_messages_and_unknown_before_the_first(tmp_path):
    timed = [
        (0, "/a", message("std_msgs/Int32", data=1)),
        (15, "/ns/cell", message("lab/Cell", volts=3.5, flags=[1, 0])),
        (30, "/a", message("std_msgs/Int32", data=2)),
        (40, "/ns/cell", message("lab/Cell", volts=inf, flags=[0])),
    ]
    expected = {
        "a.data": [1, 1, 1, 2, 2],
        "ns.cell.volts": [nan, nan, 3.5, 3.5, nan],
        "ns.cell.flags.0": [nan, nan, 1, 1, 0],
        "ns.cell.flags.1": [nan, nan, 0, 0, nan],
    }
    np.testing.assert_equal(signals(write_bag(tmp_path, timed)), expected)


def test_a_rare_topic_is_held_while_others_speak(tmp_path):
    timed = [(1000 * s, "/often" if s % 8 else "/rare", message("std_msgs/Int32", data=s)) for s in range(9)]
    assert signals(write_bag(tmp_path, timed), ["rare.data"]) == {"rare.data": [0] * 800 + [8]}


def test_a_topic_that_begins_late_does_not_keep_the_rest_from_being_learned(tmp_path):
    late = [(3950 + n, "/fix", message("sensor_msgs/NavSatFix", latitude=n)) for n in range(0, 40, 10)]
    bag = write_bag(tmp_path, sorted(blinking() + late, key=lambda timed: timed[0]))
    run = api.run_config({"demons": {"next": {"beta": 1, "z": {"each": "*"}}}}, bag)
    assert run.predictions["next[z=lamp.data]"][390:392] == pytest.approx([1, 0], abs=0.2)


def test_joints_and_frames_go_by_their_names(tmp_path):
    def frame(name, x):
        moved = message("geometry_msgs/Transform", translation=message("geometry_msgs/Vector3", x=x))
        stamped = message("geometry_msgs/TransformStamped", child_frame_id=name, transform=moved)
        return message("tf2_msgs/TFMessage", transforms=[stamped])

    timed = [
        (0, "/joints", message("sensor_msgs/JointState", name=["left", "arm-1"], position=[1, 2])),
        (0, "/tf", frame("base", 5)),
        (10, "/joints", message("sensor_msgs/JointState", name=["arm-1"], position=[3])),
        (10, "/tf", frame("laser", 6)),
    ]
    read = signals(write_bag(tmp_path, timed))
    assert (read["joints.position.left"], read["joints.position.arm_1"]) == ([1, 1], [2, 3])
    assert read["tf.transforms.base.transform.translation.x"] == [5, 5]


def test_only_measurements_become_signals(tmp_path):
    ranges = [2, 1, inf, inf, 0, 3, nan, 0, -inf, 1] + [4] * 6
    no_fix = message("sensor_msgs/NavSatStatus", status=-1)
    timed = [
        (0, "/camera", message("sensor_msgs/Image", width=2, data=[1, 2])),
        (0, "/long", message("std_msgs/Float32MultiArray", data=range(100))),
        (0, "/empty", message("std_msgs/Empty")),
        (0, "/imu", message("sensor_msgs/Imu", orientation_covariance=[-1] + [0] * 8)),
        (0, "/fix", message("sensor_msgs/NavSatFix", status=no_fix)),
        (0, "/scan", message("sensor_msgs/LaserScan", range_min=0.25, range_max=8, ranges=ranges)),
    ]
    expected = {
        f"imu.{what}.{axis}": [0] for what in ("angular_velocity", "linear_acceleration") for axis in "xyz"
    }
    expected |= {f"fix.{what}": [nan] for what in ("latitude", "longitude", "altitude")}
    expected |= {"fix.status.status": [-1], "fix.status.service": [0]}
    expected |= {f"scan.nearest.{n}": [near] for n, near in enumerate([1, 8, 3, nan, 0.25, 4, 4, 4])}
    np.testing.assert_equal(signals(write_bag(tmp_path, timed)), expected)


def test_a_bag_without_definitions_gives_the_standard_types_and_names_the_rest(tmp_path):
    bag = write_bag(tmp_path, [(0, "/cell", message("lab/Cell")), *blinking()], "SQLITE3")
    with closing(sqlite3.connect(bag / "run.db3")) as database, database:
        database.execute("DELETE FROM message_definitions")
    log = Log(bag / "metadata.yaml")
    assert (log.names, [event.fields["names"] for event in log.events]) == (["lamp.data"], [["/cell"]])


def test_what_cannot_be_read_gets_its_cause(tmp_path, monkeypatch):
    bag = write_bag(tmp_path, blinking(ROS1), "ROS1")
    with pytest.raises(InputError, match="are for tables"):
        Log(bag, (), TableOptions(time_column="t"))
    with pytest.raises(InputError, match="this is a ROS bag"):
        api.load_recording(bag)
    bag.write_bytes(bag.read_bytes()[:6000])
    with pytest.raises(InputError, match=r"run\.bag: cannot read the bag.*reindex"):
        Log(bag)
    monkeypatch.setitem(sys.modules, "rosbags", None)
    with pytest.raises(InputError, match="`ros` extra is not installed"):
        Log(bag)


def test_a_real_bag_gives_each_tick_the_latest_message(shared):
    bag, name = shared / "data/husky-bag/test1.bag", "fix.latitude"
    with AnyReader([bag]) as reader:
        fixes = [
            ((time_ns - reader.start_time) / 1e9, reader.deserialize(data, each.msgtype).latitude)
            for each, time_ns, data in reader.messages(reader.topics["/fix"].connections)
        ]
    read = signals(bag, [name])[name]
    assert len(read) == 39_532 and np.isnan(read[:2]).all()
    for tick in range(2, len(read), 97):
        assert read[tick] == max(fix for fix in fixes if fix[0] <= tick / 100 + 1e-6)[1]


@pytest.mark.parametrize("storage", ["ROS1", "MCAP", "SQLITE3"])
def test_a_bag_becomes_a_report_with_baselines(tmp_path, storage):
    path = write_bag(tmp_path, blinking(ROS1 if storage == "ROS1" else ROS2), storage)
    (tmp_path / "ask.yaml").write_text('demons:\n  next:\n    {beta: 1, z: {each: "*"}}')
    report(Report([path], tmp_path / "report.html", tmp_path / "ask.yaml"))
    (row,) = data_of(tmp_path / "report.html")["ranking"]
    # The lamp is always about to be the opposite of its reading.
    assert [row["reading"], row["mean"], row["ridge"]] == pytest.approx([-3, 0, 1], abs=0.02)
