"""Turns a ROS message into named numbers."""

import math
import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

# A longer array is an image, a map or a path, and no list of readings.
MAX_ARRAY = 32
SCAN_SECTORS = 8

_NO_READINGS = re.compile(
    r"(rosgraph_msgs|rcl_interfaces|diagnostic_msgs|visualization_msgs|builtin_interfaces)/.*"
    r"|.*/(Header|Image|CompressedImage|CameraInfo|PointCloud2?|OccupancyGrid|Path|MultiArrayLayout)"
)


class Fields(NamedTuple):
    numbers: dict[str, float]  # NaN if unknown
    labelled: set[str]  # those that a joint or a frame names, and not a place in a list


@lru_cache(maxsize=1024)
def has_readings(message_type: str) -> bool:
    """Not so pictures, logs and time stamps."""
    return not _NO_READINGS.fullmatch(message_type)


@lru_cache(maxsize=1024)
def signal_name(ros_name: str) -> str:
    """One that needs no backticks in an expression."""
    return ".".join(re.sub(r"\W", "_", part) for part in ros_name.split("/") if part)


def fields_of(message: Any, name: str) -> Fields:
    fields = Fields({}, set())
    _add(fields, name, message, labelled=False)
    return fields


def _add(fields: Fields, name: str, value: Any, *, labelled: bool) -> None:
    if isinstance(value, int | float):
        fields.numbers[name] = float(value) if math.isfinite(value) else math.nan
        if labelled:
            fields.labelled.add(name)
    elif isinstance(value, list | np.ndarray):
        if len(value) and hasattr(value[0], "child_frame_id"):
            for item in value:
                _add(fields, f"{name}.{signal_name(item.child_frame_id)}", item, labelled=True)
        elif len(value) <= MAX_ARRAY:
            for place, item in enumerate(_items(value)):
                _add(fields, f"{name}.{place}", item, labelled=labelled)
    elif not isinstance(value, str) and has_readings(value.__msgtype__):
        for field, part in _parts(value).items():
            joints = getattr(value, "name", None)
            if isinstance(joints, list) and isinstance(part, np.ndarray):
                for joint, item in zip(joints, part.tolist(), strict=False):
                    _add(fields, f"{name}.{field}.{signal_name(str(joint))}", item, labelled=True)
            else:
                _add(fields, f"{name}.{field}", part, labelled=labelled)


def _items(array: Any) -> Any:
    return array.tolist() if isinstance(array, np.ndarray) else array


def _parts(message: Any) -> dict[str, Any]:
    """Its fields, with NaN where the message itself says that it has no measurement."""
    kind = message.__msgtype__
    if kind == "sensor_msgs/msg/LaserScan":
        return {"nearest": _nearest_by_sector(message)}
    parts = {field: getattr(message, field) for field in _field_names(message.__class__)}
    if kind == "sensor_msgs/msg/NavSatFix" and message.status.status < 0:
        parts |= dict.fromkeys(("latitude", "longitude", "altitude"), math.nan)
    elif kind == "sensor_msgs/msg/Imu":
        for field in ("orientation", "angular_velocity", "linear_acceleration"):
            if getattr(message, f"{field}_covariance")[0] == -1:
                del parts[field]
    elif kind == "sensor_msgs/msg/Range" and math.isinf(message.range):
        parts["range"] = message.max_range if message.range > 0 else message.min_range
    return parts


@lru_cache(maxsize=1024)
def _field_names(message_class: Any) -> list[str]:
    """Constants are in capitals."""
    return [
        field
        for field in message_class.__dataclass_fields__
        if not (field.isupper() and hasattr(message_class, field))
        and field not in ("__msgtype__", "structure_needs_at_least_one_member")
        and "covariance" not in field
    ]


def _nearest_by_sector(scan: Any) -> list[float]:
    """An infinite range is too far or too near to measure. Others beyond the limits are faults."""
    ranges = np.nan_to_num(scan.ranges, nan=np.nan, posinf=scan.range_max, neginf=scan.range_min)
    ranges[(ranges < scan.range_min) | (ranges > scan.range_max)] = np.nan
    return [float(np.fmin.reduce(sector, initial=np.nan)) for sector in np.array_split(ranges, SCAN_SECTORS)]
