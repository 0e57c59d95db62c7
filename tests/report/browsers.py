"""One small interface to Chromium, through Playwright, and to Firefox, through WebDriver BiDi.

Playwright drives only its own build of Firefox, and these tests are for the one that users have.
"""

import base64
import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

import pytest
from playwright.sync_api import sync_playwright
from websockets.sync.client import connect

SECONDS = 120
SIZE = {"width": 1280, "height": 800}
# Two frames let a resize or a click arrive before the page is asked whether it has finished.
SETTLED = """new Promise(done => {
    const check = () => document.body.matches(".drawn") ? done() : setTimeout(check, 20);
    requestAnimationFrame(() => requestAnimationFrame(check));
})"""


class Tab:
    """Every action waits until the charts are drawn again, and checks that nothing was logged."""

    def settle(self):
        self.ask(SETTLED)
        assert self.complaints == []

    def place(self, element, across=0.5):
        """A point on the screen in what the script `element` gives."""
        script = f"""(element => {{
            element.scrollIntoView({{block: "center", inline: "center"}});
            const box = element.getBoundingClientRect();
            return [box.left + box.width * {across}, box.top + box.height / 2].map(Math.round);
        }})({element})"""
        return self.ask(script)

    def point(self, element):
        self.mouse(self.place(element))
        self.settle()

    def click(self, element):
        self.mouse(self.place(element), "down", "up", (0, 0))
        self.settle()

    def drag(self, element, start, end):
        points = [self.place(element, share) for share in (start, (start + end) / 2, end)]
        self.mouse(points[0], "down", *points[1:], "up")
        self.settle()

    def type(self, element, text):
        self.ask(f"{element}.focus()")
        self.keys(text)
        self.settle()


class ChromiumTab(Tab):
    def __init__(self, browser, **options):
        self.page = browser.new_page(**{"viewport": SIZE} | options)
        self.page.set_default_timeout(1000 * SECONDS)
        self.complaints = []
        self.page.on("console", lambda message: self.complaints.append(message.text))
        self.page.on("pageerror", self.complaints.append)
        self.page.on("request", self._requested)

    def _requested(self, request):
        if not (request.is_navigation_request() or request.url.startswith("blob:")):
            self.complaints.append(request.url)

    def open(self, path):
        self.page.goto(path.as_uri())
        self.settle()

    def ask(self, script):
        return self.page.evaluate(script)

    def mouse(self, *steps):
        for step in steps:
            if isinstance(step, str):
                getattr(self.page.mouse, step)()
            else:
                self.page.mouse.move(*step)

    def keys(self, text):
        self.page.keyboard.type(text)

    def resize(self, **size):
        self.page.set_viewport_size(size)
        self.settle()

    def pdf(self):
        return self.page.pdf(format="Letter")


class FirefoxTab(Tab):
    def __init__(self, socket):
        self._socket, self._numbers, self.complaints = socket, count(), []
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])
        self._tab = {"context": self._send("browsingContext.create", type="tab")["context"]}
        self._send("browsingContext.activate", **self._tab)
        self._send("browsingContext.setViewport", **self._tab, viewport=SIZE)

    def _send(self, method, **params):
        self._socket.send(
            json.dumps({"id": next(self._numbers), "method": method, "params": params})
        )
        while (reply := json.loads(self._socket.recv(SECONDS)))["type"] == "event":
            self.complaints.append(reply["params"]["text"])
        assert reply["type"] == "success", reply
        return reply["result"]

    def open(self, path):
        self._send("browsingContext.navigate", **self._tab, url=path.as_uri(), wait="complete")
        self.settle()

    def ask(self, script):
        wrapped = f"Promise.resolve({script}).then(value => JSON.stringify(value ?? null))"
        reply = self._send(
            "script.evaluate", expression=wrapped, target=self._tab, awaitPromise=True
        )
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def mouse(self, *steps):
        actions = [
            {"type": f"pointer{step.title()}", "button": 0}
            if isinstance(step, str)
            else {"type": "pointerMove", "x": step[0], "y": step[1]}
            for step in steps
        ]
        self._perform("pointer", actions)

    def keys(self, text):
        self._perform(
            "key", [{"type": t, "value": key} for key in text for t in ("keyDown", "keyUp")]
        )

    def _perform(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self._send("input.performActions", **self._tab, actions=[source])

    def resize(self, **size):
        self._send("browsingContext.setViewport", **self._tab, viewport=size)
        self.settle()

    def pdf(self):
        return base64.b64decode(self._send("browsingContext.print", **self._tab)["data"])


@contextmanager
def chromium():
    path = _found("PLUGFOLIO_TEST_BROWSER", "chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@contextmanager
def firefox(profile):
    path = _found("PLUGFOLIO_TEST_FIREFOX", "firefox-esr", "firefox")
    command = [path, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            address = next(filter(None, (re.search(rb"ws://\S+", line) for line in process.stderr)))
            with connect(f"{address[0].decode()}/session", max_size=None, proxy=None) as socket:
                yield FirefoxTab(socket)
        finally:
            process.terminate()


def _found(variable, *names):
    path = next(filter(None, map(shutil.which, [os.environ.get(variable, ""), *names])), None)
    if not path:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"put {names[0]} on the PATH, or name it in {variable}")
    return path
