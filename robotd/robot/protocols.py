"""The protocols that a base's profile may name. `robotd stop` imports this, so it loads no driver."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from robotd.protocol import LINES, OPEN_INTERFACE
from robotd.robot.bare_port import Stop
from robotd.robot.lines.bare_port import stop_for
from robotd.robot.open_interface.bare_port import STOP

if TYPE_CHECKING:
    from robotd.robot.driver import Hardware


class BaseProtocol(NamedTuple):
    load_hardware: Callable[[], type["Hardware"]]
    stop: Callable[[Mapping[str, Any]], Stop]  # from the hardware's `stop_settings`


def _open_interface() -> type["Hardware"]:
    from robotd.robot.open_interface.hardware import OpenInterfaceHardware

    return OpenInterfaceHardware


def _lines() -> type["Hardware"]:
    from robotd.robot.lines.hardware import LineHardware

    return LineHardware


PROTOCOLS = {
    OPEN_INTERFACE: BaseProtocol(_open_interface, lambda _settings: STOP),
    LINES: BaseProtocol(_lines, stop_for),
}
