"""The control socket, during the warm-up and in the loop."""

import json
import socket
from contextlib import closing

import pytest

from robotd.daemon.control.client import ControlClient, NotRunningError, connect
from robotd.daemon.control.server import MAX_CLIENTS, ControlServer, RequestHandler, StartupHandler
from robotd.processes import socket_address
from robotd.robot.devices import Control
from robotd.store import state_dir
from robotd.store.state_dir import CONTROL_SOCKET
from tests.support.live import wait_for


@pytest.fixture
def handler(tmp_path):
    server = ControlServer(tmp_path)
    yield RequestHandler(server, lambda: {"padding": "x" * 5000}, [])
    server.close()


def caller(folder):
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(60)
    with socket_address(folder / CONTROL_SOCKET) as address:
        client.connect(address)
    return client


def test_idle_and_deaf_clients_neither_block_the_loop_nor_lock_out_a_pause(handler, tmp_path):
    idle = []
    for _ in range(2 * MAX_CLIENTS):
        idle.append(caller(tmp_path))
        handler.serve()
    idle[-1].sendall(b'{"command": "status"}\n' * 1000)  # It never reads the replies.
    idle[-2].sendall(b'{"command": "sta')
    for _ in range(1100):
        handler.serve()
    with caller(tmp_path) as hasty:
        hasty.sendall(b'{"command": "pause"}\n')
    handler.serve()
    assert handler.take_controls() == [Control("pause", ("user",))]


@pytest.mark.parametrize("line", [b'{"command": "resume"}', b'{"command": "drive", "left": 99, "right": 99}'])
def test_a_request_whose_client_gave_up_on_a_hung_loop_moves_nothing(handler, tmp_path, line):
    with caller(tmp_path) as client:
        client.sendall(line + b"\n")
    handler.serve()
    assert handler.take_controls() == []
    with caller(tmp_path) as client:
        client.sendall(line + b"\n")
        handler.serve()
    assert len(handler.take_controls()) == 1


def test_a_pause_during_the_warm_up_cancels_an_earlier_resume_and_later_requests_await_the_loop(tmp_path):
    server = ControlServer(tmp_path)
    startup = StartupHandler(server, tmp_path / "no such folder" / "hold", None)
    with closing(server), closing(startup), caller(tmp_path) as client, client.makefile() as replies:
        client.sendall(b'{"command": "resume"}\n{"command": "pause"}\n{"command": "status"}\n')
        assert "warming up" in json.loads(replies.readline())["error"]
        assert "error" not in json.loads(replies.readline())
        wait_for(lambda: startup._waiting, "the request to be read")
        held, requests = startup.hand_over()
    assert (held, [request.fields for request in requests]) == ("user", [{"command": "status"}])


@pytest.mark.parametrize(
    "line",
    [b"\xff", b"[" * 3000, b"[]", b'{"command": []}', b'{"command": "drive", "left": NaN, "right": 1e999}'],
)
def test_a_bad_request_gets_an_error_and_moves_nothing(handler, tmp_path, line):
    with caller(tmp_path) as client:
        client.sendall(line + b"\n")
        handler.serve()
        assert "error" in json.loads(client.recv(4096))
    assert handler.take_controls() == []


def test_a_user_finds_the_service_without_flags_but_never_runs_in_its_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(state_dir, "SERVICE_STATE_DIR", tmp_path)
    with pytest.raises(NotRunningError):
        connect(None)
    server = ControlServer(tmp_path)
    with connect(None) as client:
        assert isinstance(client, ControlClient) and client.state_dir == tmp_path
    server.close()
    assert state_dir.own_state_dir(None) == tmp_path / "home" / "robotd"
