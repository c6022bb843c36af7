"""Headless Chromium, driven over its debugging pipe. It can reach nothing but loopback and files."""

import json
import os
import select
import shutil
import subprocess

from tests.support.live import PATIENCE_S, wait_for

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_FLAGS = (
    "--headless", "--remote-debugging-pipe", "--disable-gpu", "--disable-dev-shm-usage", "--hide-scrollbars",
    "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
    "--disable-extensions", "--disable-default-apps", "--disable-breakpad", "--no-pings", "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)  # fmt: skip
# Chromium reads orders from descriptor 3 and answers on 4.
_WITH_PIPES = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'


class Browser:
    def __init__(self, profile):
        sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
        command = [CHROMIUM, *_FLAGS, *sandbox, f"--user-data-dir={profile}", "about:blank"]
        self._process = subprocess.Popen(
            ["sh", "-c", _WITH_PIPES, "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self._unread, self._calls, self._session = b"", 0, None
        self._events = []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self._process.stdin.close()  # Chromium ends with its pipe.
        try:
            self._process.wait(PATIENCE_S)
        finally:
            self._process.kill()
            self._process.stdout.close()

    def call(self, method, **parameters):
        self._calls += 1
        order = {"id": self._calls, "method": method, "params": parameters}
        order |= {"sessionId": self._session} if self._session else {}
        self._process.stdin.write(json.dumps(order).encode() + b"\0")
        while (message := self._next_message()).get("id") != self._calls:
            self._events.append(message)
            assert message.get("method") != "Page.javascriptDialogOpening", "a script opened a dialog"
        assert "error" not in message, message
        return message["result"]

    def open(self, url, *, width=1366, height=900, dark=False, scale=1):
        self.call("Page.navigate", url="about:blank")
        self.wait_for("location.href === 'about:blank'")
        self.resize(width, height, dark=dark, scale=scale)
        self._events.clear()
        self.call("Page.navigate", url=url)
        self.wait_for("location.href !== 'about:blank' && document.readyState === 'complete'")

    def resize(self, width, height, *, dark=False, scale=1):
        metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.call("Emulation.setEmulatedMedia", features=[scheme])

    def run(self, script):
        outcome = self.call("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in outcome, outcome
        return outcome["result"].get("value")

    def wait_for(self, script):
        return wait_for(lambda: self.run(script), script)

    def texts(self, selector):
        return self.run(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.textContent)")

    def mouse(self, kind, selector, across=0.5):
        """`kind` is Pressed, Released or Moved; `across` is a share of the element's width."""
        x, y = self.run(
            f"""{{const e = document.querySelector({json.dumps(selector)});
            e.scrollIntoView({{block: "center"}}); const box = e.getBoundingClientRect();
            [box.x + {across} * box.width, box.y + box.height / 2]}}"""
        )
        self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", x=x, y=y, button="left", clickCount=1)

    def click(self, selector):
        for kind in ("Pressed", "Released"):
            self.mouse(kind, selector)

    def complaints(self):
        """Exceptions, policy violations and failed loads since the page was opened."""
        self.run("0")
        return [
            event["params"]
            for event in self._events
            if event.get("method") == "Runtime.exceptionThrown"
            or (event.get("method") == "Log.entryAdded" and event["params"]["entry"]["level"] == "error")
        ]

    def requests(self):
        self.run("0")
        sent = (event for event in self._events if event.get("method") == "Network.requestWillBeSent")
        return {event["params"]["request"]["url"] for event in sent}

    def _next_message(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], PATIENCE_S)[0], "Chromium does not answer"
            data = self._process.stdout.read(1 << 20)
            assert data, "Chromium has ended"
            self._unread += data
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)
