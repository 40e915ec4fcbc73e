"""Back, the keys and playback in Firefox, through its Marionette protocol.

Playwright sends a WebDriver BiDi command that Firefox ESR lacks.
"""

import json
import shutil
import socket
import subprocess
import time

import pytest

from camp_support import export_column, run_sync


def wait_until(condition, timeout_s=120):
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, f"no result within {timeout_s} s"
        time.sleep(0.1)
    return value


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._read_message()
        self.send_command("NewSession")

    def _read_message(self):
        length = b"".join(iter(lambda: self._stream.read(1) or pytest.fail("disconnected"), b":"))
        return json.loads(self._stream.read(int(length)))

    def send_command(self, name, **parameters):
        data = json.dumps([0, 1, f"WebDriver:{name}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(data), data))
        self._stream.flush()
        _, _, error, result = self._read_message()
        assert error is None
        return result

    def evaluate(self, expression):
        script = f"const $ = (query) => document.querySelector(query); return {expression}"
        return self.send_command("ExecuteScript", script=script, args=[])["value"]

    def wait_for(self, expression):
        wait_until(lambda: self.evaluate(f"document.body.ariaBusy === 'false' && ({expression})"))

    def open_page(self, url):
        self.send_command("Navigate", url=url)
        self.wait_for("true")

    def press_key(self, key):
        actions = [{"type": kind, "value": key} for kind in ("keyDown", "keyUp")]
        self.send_command(
            "PerformActions", actions=[{"type": "key", "id": "k", "actions": actions}]
        )


@pytest.fixture
def firefox(tmp_path):
    executable = shutil.which("firefox-esr") or pytest.skip("needs firefox-esr")
    (profile := tmp_path / "profile").mkdir()
    (profile / "user.js").write_text('user_pref("marionette.port", 0);')
    port_path = profile / "MarionetteActivePort"
    with subprocess.Popen([executable, "--headless", "--marionette", "--profile", profile]) as app:
        try:
            port = int(wait_until(lambda: port_path.exists() and port_path.read_text()))
            with socket.create_connection(("127.0.0.1", port), timeout=300) as connection:
                yield Firefox(connection.makefile("rwb"))
        finally:
            app.kill()


def test_keys_back_and_playback(firefox, server, project, clip_card):
    url = f"http://127.0.0.1:{server.port}"
    firefox.open_page(f"{url}/queue/names")
    for key, heading in (("x", "Fredy"), ("z", "Victor"), ("y", "Fredy")):
        firefox.press_key(key)
        firefox.wait_for(f"$('h1').textContent === '{heading}'")
    firefox.wait_for("$('.last-change').textContent === 'Named 1 track Victor'")

    firefox.open_page(f"{url}/groups")
    for selector, condition in ((".cluster", "$('.tile')"), (".tile:last-child input", "true")):
        firefox.evaluate(f'$("{selector}").click()')
        firefox.wait_for(f"!!{condition}")
    firefox.evaluate("$('.tile a').click()")
    firefox.wait_for("!!$('main').dataset.track")
    firefox.press_key("d")
    firefox.wait_for("$('h1').textContent === 'not an ape'")
    firefox.send_command("Back")
    firefox.wait_for("!!$('.tile')")
    firefox.evaluate("($('[name=name]').value = 'Victor', $('button.primary').click())")
    firefox.wait_for("!$('.tile')")
    assert export_column(project, "individual")[3:6] == ["", "Victor", ""]

    run_sync(project, clip_card)
    for track_id in (8, 9):
        firefox.open_page(f"{url}/tracks/{track_id}")
        firefox.press_key("v")
        firefox.wait_for("$('video')?.ended && $('video').videoWidth === 640")
