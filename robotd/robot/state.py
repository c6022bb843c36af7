"""What all parts of the robot share: snapshots, so that a recording can start in mid-run, and faults."""

from copy import deepcopy
from typing import Any, ClassVar

from robotd.events import Event, Level
from robotd.robot.devices import SECOND

_NOISY_SHARE = 0.03
_LEAST_BAD_FRAMES = 4


def is_noisy(good_frames: int, bad_frames: int) -> bool:
    return bad_frames >= _LEAST_BAD_FRAMES and bad_frames > _NOISY_SHARE * (good_frames + bad_frames)


class Snapshotted:
    """Public attributes are state, and hold only bytes or what JSON gives back unchanged: so no tuples.

    Underscored attributes, and those in `NOT_STATE`, follow from the config. A part has its own snapshot.
    """

    NOT_STATE: ClassVar[tuple[str, ...]] = ()

    def snapshot(self) -> dict[str, Any]:
        # After vars(), CPython looks every attribute up the slow way unless the object gets a plain dict.
        attributes = self.__dict__ = dict(vars(self))
        return {
            name: value.hex() if isinstance(value, bytes) else deepcopy(value)
            for name, value in attributes.items()
            if not (name.startswith("_") or name in self.NOT_STATE or isinstance(value, Snapshotted))
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        for name in self.snapshot().keys() & snapshot.keys():
            decode = bytes.fromhex if isinstance(getattr(self, name), bytes) else deepcopy
            setattr(self, name, decode(snapshot[name]))


class Faults(Snapshotted):
    def __init__(self, events: list[Event]) -> None:
        self._events = events
        self.began_ns: dict[str, int] = {}
        self.messages: dict[str, str] = {}

    def begin(self, now_ns: int, fault: str, message: str, **fields: Any) -> None:
        if fault not in self.began_ns:
            self.began_ns[fault] = now_ns
            self.messages[fault] = message
            self.tell("fault_began", "warning", message, fault=fault, **fields)

    def end(self, now_ns: int, *faults: str) -> None:
        for fault in faults:
            if fault in self.began_ns:
                del self.messages[fault]
                seconds = round((now_ns - self.began_ns.pop(fault)) / SECOND, 2)
                message = f"Over after {seconds:g} s: {fault.replace('_', ' ')}."
                self.tell("fault_ended", "info", message, fault=fault, seconds=seconds)

    def tell(self, name: str, level: Level, message: str, **fields: Any) -> None:
        self._events.append(Event(name, level, {"message": message, **fields}))
