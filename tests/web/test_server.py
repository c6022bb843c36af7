import http.client
import json
import socket

import pytest

from robotd.errors import InputError
from robotd.web.dashboard import server as web_server
from tests.support.dashboards import VirtualLoop, serving
from tests.support.recordings import LARGE


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path, ["Robot.lab"]) as server:
        yield server


def get(server, path="/", method="GET", **headers):
    connection = http.client.HTTPConnection(*server.server_address, timeout=60)
    try:
        connection.request(
            method, path, headers={name.replace("_", "-"): text for name, text in headers.items()}
        )
        response = connection.getresponse()
        return response.status, response.headers, response.read()
    finally:
        connection.close()


def ask(server, path):
    return json.loads(get(server, f"/api/{path}")[2])


def test_it_answers_only_to_its_own_names_on_any_port(server):
    own = ["localhost:9000", "LOCALHOST", "127.0.0.1:1", "[::1]:8750", "robot.lab:80"]
    foreign = ["example.test", "localhost.example.test", "127.0.0.1.example.test", "192.0.2.1", "", "[::1"]
    for path in ("/", "/api/news"):
        assert [host for host in own + foreign if get(server, path, Host=host)[0] == 200] == own


def test_it_serves_only_its_page_and_only_to_read(server):
    status, headers, _ = get(server)
    policy = headers["Content-Security-Policy"]
    assert status == 200 and "default-src 'none'" in policy and "unsafe" not in policy
    assert {get(server, "/api/news", method)[0] for method in ("POST", "PUT", "DELETE")} == {501}
    assert {get(server, path)[0] for path in ("/../server.py", "/api/pause", "/report.template")} == {404}
    assert get(server, "/api/news", Sec_Fetch_Site="cross-site")[0] == 403
    assert get(server, "/api/demons?first=x")[0] == 400


def test_a_taken_port_is_passed_over_unless_it_was_named(server, monkeypatch):
    taken = server.server_address[1]
    monkeypatch.setattr(web_server, "DEFAULT_PORT", taken)
    with web_server.open_server(server.receiver, "127.0.0.1", None) as second:
        assert second.server_address[1] != taken
        assert second.url == f"http://127.0.0.1:{second.server_address[1]}/"
    with pytest.raises(InputError, match=f"port {taken} is taken"):
        web_server.open_server(server.receiver, "127.0.0.1", taken)


def test_a_browser_that_stalls_holds_up_no_other(server):
    with socket.create_connection(server.server_address) as stalled:
        stalled.sendall(b"GET /api/ne")
        assert get(server)[0] == 200


def test_it_waits_for_a_daemon_and_follows_the_next_one(server, tmp_path):
    assert "No daemon" in ask(server, "news")["absence"]
    first = VirtualLoop(tmp_path)
    edition = first.run_until(lambda: ask(server, "news").get("edition"), "the first daemon")
    first.close()
    second = VirtualLoop(tmp_path, LARGE)
    second.run_until(lambda: ask(server, "news").get("edition", edition) != edition, "the second daemon")
    assert "about" in ask(server, f"news?edition={edition}&since=5")

    def best():
        page = ask(server, "demons?search=pool+pi%3Dleft&sort=prediction&order=descending")
        return page if all(row["prediction"] for row in page["rows"]) else None

    page = second.run_until(best, "predictions")
    second.close()
    predictions = [row["prediction"] for row in page["rows"]]
    assert (page["found"], page["total"], len(predictions)) == (80, 164, 12)
    assert predictions == sorted(predictions, reverse=True)
    assert ask(server, "demons?first=99999&order=descending")["rows"][-1]["name"] == "speed[beta=0.1]"
