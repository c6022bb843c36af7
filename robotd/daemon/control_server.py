"""The daemon's end of the control socket. It is polled between ticks, and never waits for a client."""

import contextlib
import json
import select
import socket
from pathlib import Path
from typing import Any, NamedTuple

from robotd.logs import plain
from robotd.sockets import listen
from robotd.store.state_dir import CONTROL_SOCKET

MAX_CLIENTS = 16
MAX_REQUEST_BYTES = 4096


class Request(NamedTuple):
    client: socket.socket
    fields: dict[str, Any]

    @property
    def abandoned(self) -> bool:
        """Whether its client has given up waiting."""
        if self.client.fileno() < 0:
            return True
        poller = select.poll()
        poller.register(self.client, select.POLLHUP)
        return bool(poller.poll(0))

    def reply(self, fields: dict[str, Any]) -> None:
        line = json.dumps(plain(fields)).encode() + b"\n"
        with contextlib.suppress(OSError):
            try:
                whole = self.client.send(line) == len(line)
            except BlockingIOError:
                whole = False
            if not whole:  # It does not read its replies. The next poll finds it closed.
                self.client.shutdown(socket.SHUT_RDWR)


class ControlServer:
    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / CONTROL_SOCKET
        self._listener = listen(self._path, socket.SOCK_STREAM)
        self._poller = select.poll()
        self._poller.register(self._listener, select.POLLIN)
        # By descriptor, with what each has sent so far; the one that spoke longest ago comes first.
        self._clients: dict[int, tuple[socket.socket, bytearray]] = {}

    def poll(self) -> list[Request]:
        """At most one request a client, so that a flood costs a tick no more than a trickle does."""
        requests = []
        for descriptor, _ in self._poller.poll(0):
            if descriptor == self._listener.fileno():
                descriptor = self._accept()
            if descriptor in self._clients and (request := self._read(descriptor)):
                requests.append(request)
        return requests

    def close(self) -> None:
        for descriptor in list(self._clients):
            self._drop(descriptor)
        self._listener.close()
        with contextlib.suppress(OSError):
            self._path.unlink()

    def _accept(self) -> int:
        try:
            client, _ = self._listener.accept()
        except OSError:
            return -1
        if len(self._clients) == MAX_CLIENTS:
            self._drop(next(iter(self._clients)))  # Idle clients must not lock out `robotd stop`.
        client.setblocking(False)
        self._clients[client.fileno()] = (client, bytearray())
        self._poller.register(client, select.POLLIN)
        return client.fileno()

    def _read(self, descriptor: int) -> Request | None:
        client, line = self._clients[descriptor] = self._clients.pop(descriptor)
        try:
            # Later lines stay with the kernel, whose buffer then holds the client back.
            waiting = client.recv(MAX_REQUEST_BYTES, socket.MSG_PEEK)
            line += client.recv(waiting.find(b"\n") + 1 or len(waiting))
        except BlockingIOError:
            return None
        except OSError:
            waiting = b""
        if not waiting or len(line) > MAX_REQUEST_BYTES:
            self._drop(descriptor)
            return None
        if not line.endswith(b"\n"):
            return None
        try:
            fields = json.loads(line)
        except (ValueError, RecursionError):
            fields = None
        line.clear()
        return Request(client, fields if isinstance(fields, dict) else {})

    def _drop(self, descriptor: int) -> None:
        self._poller.unregister(descriptor)
        self._clients.pop(descriptor)[0].close()
