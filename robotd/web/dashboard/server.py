"""The dashboard's HTTP server. It has only GET, and reads only what the Receiver holds."""

import errno
import ipaddress
import json
import socket
import sys
import threading
from collections.abc import Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from robotd.console import plain
from robotd.errors import InputError
from robotd.web.dashboard.receiver import Receiver
from robotd.web.pages import STATIC, STRICT_POLICY

DEFAULT_PORT = 8750
MOST_CONNECTIONS = 64
MOST_SHOWN = 8
_SPARE_PORTS = 20
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": (
        f"{STRICT_POLICY}; script-src 'self'; style-src 'self'; connect-src 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class PageHandler(BaseHTTPRequestHandler):
    server: "DashboardServer"
    protocol_version = "HTTP/1.1"
    timeout = 10
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if not self.server.answers_to(self.headers.get("Host", "")):
            self._refuse(HTTPStatus.FORBIDDEN, "Unknown host name. To use it, add --allow-host NAME.")
        elif path in self.server.files:
            self._reply(HTTPStatus.OK, *self.server.files[path])
        elif self.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
            self._refuse(HTTPStatus.FORBIDDEN, "Only the dashboard's own page may ask this.")
        elif path in ("/api/news", "/api/demons"):
            self._answer(path, parse_qsl(query))
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")

    def log_message(self, *_arguments: Any) -> None:
        """A page asks several times a second."""

    def _answer(self, path: str, pairs: list[tuple[str, str]]) -> None:
        fields, receiver = dict(pairs), self.server.receiver
        try:
            since, first = int(fields.get("since", -1)), int(fields.get("first", 0))
        except ValueError:
            self._refuse(HTTPStatus.BAD_REQUEST, "'since' and 'first' are whole numbers.")
            return
        demons, signals = ([value for key, value in pairs if key == kind] for kind in ("demon", "signal"))
        if path == "/api/news":
            answer = receiver.news(
                fields.get("edition", ""), since, demons[:MOST_SHOWN], signals[:MOST_SHOWN]
            )
        else:
            search, descending = fields.get("search", ""), fields.get("order") == "descending"
            answer = receiver.table(search, fields.get("sort", ""), descending, first, demons)
        self._reply(HTTPStatus.OK, "application/json", json.dumps(plain(answer)).encode())

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._reply(status, "text/plain", f"{reason}\n".encode())

    def _reply(self, status: HTTPStatus, content_type: str, body: bytes) -> None:
        self.send_response(status)
        headers = {"Content-Type": f"{content_type}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (headers | _HEADERS).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class DashboardServer(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = MOST_CONNECTIONS

    def __init__(self, receiver: Receiver, host: str, port: int, allowed_hosts: Sequence[str]) -> None:
        self.receiver = receiver
        self.files = {
            f"/{file.name}": (_TYPES[file.suffix], file.read_bytes())
            for file in STATIC.iterdir()
            if file.suffix in _TYPES
        }
        self.files["/"] = self.files["/dashboard.html"]
        self._places = threading.Semaphore(MOST_CONNECTIONS)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), PageHandler)
        self._address = ipaddress.ip_address(self.socket.getsockname()[0])
        self.is_public = not self._address.is_loopback
        self._own_name = socket.gethostname()
        own_names = [self._own_name, f"{self._own_name}.local"] if self.is_public else []
        self._names = {name.lower() for name in ("localhost", host, *own_names, *allowed_hosts)}

    @property
    def url(self) -> str:
        address = f"[{self._address}]" if self._address.version == 6 else self._address
        host = self._own_name if self._address.is_unspecified else address
        return f"http://{host}:{self.server_address[1]}/"

    def answers_to(self, host_header: str) -> bool:
        """Another site can point its own name at this address. Any port will do, for tunnels."""
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
            return name in self._names or ipaddress.ip_address(name).is_loopback or self.is_public
        except ValueError:
            return False

    def process_request(self, request: Any, client_address: Any) -> None:
        if self._places.acquire(blocking=False):
            super().process_request(request, client_address)
        else:
            self.shutdown_request(request)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._places.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # A browser may go at any moment.
            super().handle_error(request, client_address)


def open_server(
    receiver: Receiver, host: str, port: int | None, allowed_hosts: Sequence[str] = ()
) -> DashboardServer:
    """With no port named, it takes the first free one from the default."""
    ports = [*range(DEFAULT_PORT, DEFAULT_PORT + _SPARE_PORTS), 0] if port is None else [port]
    while True:
        try:
            return DashboardServer(receiver, host, ports.pop(0), allowed_hosts)
        except (OSError, TypeError) as error:
            if getattr(error, "errno", None) != errno.EADDRINUSE:
                cause = f"cannot listen on {host}: {getattr(error, 'strerror', error)}"
                raise InputError(
                    cause, "Give --host an address of this machine, and --port one from 1024."
                ) from None
            if not ports:
                raise InputError(
                    f"port {port} is taken", "Leave out --port, and a free one is chosen."
                ) from None
