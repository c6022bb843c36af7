"""A USB serial adapter, played by a pseudo-terminal behind a stable symlink."""

import errno
import fcntl
import os
import struct
import termios
import time
import tty
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from robotd.sim.mark import mark_as_emulator
from robotd.sim.wire import NS_PER_BYTE_AT_1_BAUD

BUFFER_BYTES = 4096
# The older call cannot tell a rate such as 28800. This number holds on x86-64 and aarch64.
_TCGETS2 = 0x802C542A
_TERMIOS2 = struct.Struct("40xI")


class Adapter:
    """As with a real one, bytes are lost while no program has it open."""

    def __init__(self, link: Path, baud: int) -> None:
        self.link = link
        self.master: int | None = None
        self.has_client = False
        self._baud = baud
        self._written: deque[tuple[int, bytes]] = deque()
        self._wire_free_ns = 0

    def plug(self, plugged: bool) -> None:
        if plugged and self.master is None:
            self.master, slave = os.openpty()
            tty.setraw(slave)
            mark_as_emulator(slave)
            settings = termios.tcgetattr(slave)
            settings[tty.ISPEED] = settings[tty.OSPEED] = getattr(termios, f"B{self._baud}", termios.B38400)
            termios.tcsetattr(slave, termios.TCSANOW, settings)
            os.set_blocking(self.master, False)
            self.link.unlink(missing_ok=True)
            self.link.symlink_to(os.ttyname(slave))
            os.close(slave)
        elif not plugged and self.master is not None:
            self.link.unlink(missing_ok=True)
            os.close(self.master)
            self.master, self.has_client = None, False
            self._written.clear()

    def baud(self) -> int:
        """The rate that the client has set."""
        assert self.master is not None
        return (
            int(_TERMIOS2.unpack(fcntl.ioctl(self.master, _TCGETS2, bytes(_TERMIOS2.size)))[0]) or self._baud
        )

    @property
    def wants_input(self) -> bool:
        return sum(len(data) for _, data in self._written) < BUFFER_BYTES

    def collect(self) -> bool:
        """Takes what the client has written, with its rate. True if the port, unused before, was opened."""
        if self.master is None or not self.wants_input:
            return False
        had_client = self.has_client
        try:
            data = os.read(self.master, BUFFER_BYTES)
        except OSError as error:
            self.has_client = error.errno == errno.EAGAIN
            return self.has_client and not had_client
        if not self._written:
            self._wire_free_ns = max(self._wire_free_ns, time.monotonic_ns())
        self._written.append((self.baud(), data))
        self.has_client = True
        return not had_client

    def deliver(self, until_ns: int) -> Iterator[tuple[int, bytes]]:
        """As much of that as a wire would carry by this time."""
        while self._written and self._wire_free_ns < until_ns:
            baud, data = self._written.popleft()
            byte_ns = NS_PER_BYTE_AT_1_BAUD // baud
            count = min(len(data), (until_ns - self._wire_free_ns) // byte_ns + 1)
            self._wire_free_ns += count * byte_ns
            if count < len(data):
                self._written.appendleft((baud, data[count:]))
            yield baud, data[:count]

    def write(self, data: bytes) -> None:
        if data and self.master is not None and self.has_client:
            with suppress(OSError):  # the client has stopped reading, or has just gone
                os.write(self.master, data)
