"""Tells systemd that the daemon is ready, alive or stopping. Does nothing outside a service."""

import contextlib
import os
import socket


class Notifier:
    def __init__(self) -> None:
        # Taken out of the environment, so that no side process can speak for the loop.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self.in_service = bool(address)
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)

    def send(self, state: str) -> bool:
        """False if systemd could not take it just now."""
        with contextlib.suppress(OSError):
            if self._address:
                self._socket.sendto(state.encode(errors="replace"), self._address)
            return True
        return False

    def close(self) -> None:
        self._socket.close()
