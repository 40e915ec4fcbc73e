import gc
import json
import signal
import subprocess
import sys

import pytest

from apetrap.inference import OnnxModel
from apetrap.trap import daemon, threads, track_queue
from apetrap.trap.face_worker import FaceWorker
from apetrap_export.demo import render
from support import run_cli
from synthetic.pi import FakeBoard, FakeCameraFactory, import_picamera2, synchronise_calls


class EmulatedTrap:
    def __init__(self, directory, bundle):
        self.card, self._config, self._bundle = directory / "card", directory / "pi.toml", bundle
        self.board = FakeBoard(directory / "root")
        self.cameras = FakeCameraFactory(self.board, self._render_scene)
        self.visits_s = []
        """Fredy enters from the left at each start time, and stays until the end time."""
        self.is_synchronous = True
        """Whether the virtual clock waits for the face worker, as if it were infinitely fast."""
        self.commands = []
        self._background = render.render_foliage(render.FRAME_SIZE, 0)
        self._sprite = render.render_ape("Fredy-clip", 120)

    def run_daemon(self, duration_s, settings="", *options, exit_code=0):
        self._config.write_text(f"[camera]\nsize = [640, 360]\n{settings}")
        self.board.schedule_sigterm(self.board.elapsed_s + duration_s)
        command = ("run", "camera", "--card", self.card, "--config", self._config)
        return run_cli(*command, *(options or ("--bundle", self._bundle)), exit_code=exit_code)

    def get_status(self):
        return run_cli("status", "--card", self.card, "--json").json_lines[0]

    def read_halt_request(self):
        return json.loads((self.board.runtime_directory / "halt.json").read_text())

    def record_command(self, command, **_):
        self.commands.append(command)
        return subprocess.CompletedProcess(command, 0, "")

    def _render_scene(self, time_s):
        image = self._background.copy()
        for start_s, end_s in self.visits_s:
            if start_s <= time_s < end_s:
                centre_px = (min(250 * (time_s - start_s) - 60, 320), 150)
                render.paste_sprite(image, self._sprite, centre_px)
        return image


@pytest.fixture
def pi(tmp_path, monkeypatch, bundle):
    """A trap with an emulated board, camera and GPIO. Subprocesses are recorded, not run."""
    if sys.platform != "linux":
        pytest.skip("picamera2 imports only on Linux")
    import gpiozero
    from gpiozero.pins.mock import MockFactory

    trap = EmulatedTrap(tmp_path, bundle)
    monkeypatch.setattr(import_picamera2(), "Picamera2", trap.cameras)
    for module in ("apetrap.trap.start", "apetrap.trap.board"):
        monkeypatch.setattr(f"{module}.Board", lambda: trap.board)
    monkeypatch.setattr(gpiozero.Device, "pin_factory", MockFactory())
    monkeypatch.setattr(subprocess, "run", trap.record_command)
    monkeypatch.setattr(track_queue, "_RETRY_INTERVAL_S", 0.01)
    monkeypatch.setattr(daemon, "_MAX_LOAD_DELAY_S", 0)
    monkeypatch.setattr(gc, "freeze", lambda: None)
    monkeypatch.setattr(threads, "get_cpu_count", lambda: 1)
    monkeypatch.setattr(threads, "_WORKER_NICENESS", 0)
    monkeypatch.setattr(OnnxModel, "thread_count", 1)
    for name in ("submit_frame", "close_source"):
        method = synchronise_calls(getattr(FaceWorker, name), lambda: trap.is_synchronous)
        monkeypatch.setattr(FaceWorker, name, method)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
    yield trap
    for number, handler in handlers.items():
        signal.signal(number, handler)
