"""Opening a serial device. Any of this can block, for as long as a USB request may take."""

import contextlib
import errno
import termios

import serial

from robotd.errors import InputError
from robotd.robot.bare_port import Stop, UnseenStopError


class PortError(InputError):
    """A port cannot be opened."""


class PortAbsentError(PortError):
    """It may yet be plugged in."""


def open_line(path: str, baud: int, *, exclusive: bool = True) -> serial.Serial:
    """The descriptor never blocks. RTS and DTR are asserted, which holds a base's BRC pin low.

    They stay so when the port closes. Otherwise each brief visit would be a short pulse, and three of
    those switch a base to 19200 baud.
    """
    try:
        line = serial.Serial(path, baud, timeout=0, write_timeout=1, exclusive=exclusive or None)
    except (OSError, ValueError, termios.error) as error:
        raise _explain(path, error) from None
    with contextlib.suppress(termios.error):
        settings = termios.tcgetattr(line.fileno())
        settings[2] &= ~termios.HUPCL
        termios.tcsetattr(line.fileno(), termios.TCSANOW, settings)
    with contextlib.suppress(ValueError):  # Only some adapters have the setting.
        line.set_low_latency_mode(True)
    return line


def close_line(line: serial.Serial) -> None:
    """Drops what is unsent, where the driver can. A ttyUSB's cannot, and then this waits for up to 30 s."""
    with contextlib.suppress(OSError, termios.error):
        line.reset_output_buffer()
    with contextlib.suppress(OSError):
        line.close()


def halt_port(path: str, baud: int, stop: Stop) -> None:
    """Leaves alone a port that another program drives."""
    try:
        with open_line(path, baud) as line:
            stop.halt(line, (baud,))
    except PortError as problem:
        raise UnseenStopError(problem.cause) from None


def _explain(path: str, error: Exception) -> PortError:
    number = getattr(error, "errno", None)
    if number in (errno.ENOENT, errno.ENODEV, errno.ENXIO, errno.EIO):
        return PortAbsentError(
            f"the port {path} is not there", "Plug in the cable; `robotd doctor` lists the ports."
        )
    if number in (errno.EACCES, errno.EPERM):
        return PortError(
            f"you may not open the port {path}",
            "Join its group (sudo usermod -aG dialout $USER), and log in again.",
        )
    if number in (errno.EAGAIN, errno.EBUSY):
        return PortError(
            f"the port {path} is in use by another program, perhaps another robotd",
            "End that first; for the service, run `sudo systemctl stop robotd`.",
        )
    return PortError(f"{path} is not a usable serial port", "`robotd doctor` lists the ports.")
