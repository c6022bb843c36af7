"""The protocols that a base's profile may name. `robotd stop` imports this, so it loads no driver."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from robotd.protocol import OPEN_INTERFACE
from robotd.robot.bare_port import Stop
from robotd.robot.open_interface import bare_port

if TYPE_CHECKING:
    from robotd.robot.driver import Hardware


class BaseProtocol(NamedTuple):
    load_hardware: Callable[[], type["Hardware"]]
    stop: Stop


def _open_interface() -> type["Hardware"]:
    from robotd.robot.open_interface.hardware import OpenInterfaceHardware

    return OpenInterfaceHardware


PROTOCOLS = {OPEN_INTERFACE: BaseProtocol(_open_interface, bare_port.STOP)}
