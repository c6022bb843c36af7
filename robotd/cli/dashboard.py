"""`robotd dashboard`."""

import contextlib
import os
import sys
from typing import Annotated

import typer

from robotd.cli.options import StateDir
from robotd.errors import InputError

_NICENESS = 10


def dashboard_command(
    state_dir: StateDir = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The first free one from 8750 if unset.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on; 0.0.0.0 is every one.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Also answer to this host name. Repeatable.")
    ] = None,
    parent: Annotated[
        int | None, typer.Option(hidden=True, help="End when this parent process does.")
    ] = None,
) -> None:
    """Serve a live, read-only page of what the running daemon senses, does and predicts."""
    if not host.strip():  # A socket would take that for every address.
        raise InputError("--host is empty", "Leave it out to listen on loopback.")

    def is_wanted() -> bool:
        return parent in (None, os.getppid())

    os.nice(_NICENESS)  # The daemon may lack real-time priority.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with contextlib.suppress(KeyboardInterrupt):
        # Imported late, so that --help does not wait for numba.
        from robotd.web.dashboard.receiver import Receiver
        from robotd.web.dashboard.server import open_server

        with open_server(Receiver(state_dir), host, port, allow_host or ()) as server:
            if server.is_public:
                print("Anyone who can reach this address can watch the robot.", file=sys.stderr)
            if is_wanted():
                print(f"The dashboard is at {server.url}", flush=True)
            server.timeout = 0.2
            while is_wanted():
                server.handle_request()
