"""The entry point and progress output."""

import io
import subprocess
import sys

from apetrap import cli, console
from support import run_cli


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


def test_laptop_command_on_older_python_prints_one_line(monkeypatch, tmp_path):
    monkeypatch.setattr(cli, "_LAPTOP_PYTHON_VERSION", (sys.version_info.major + 1, 0))
    (line,) = run_cli("sync", tmp_path, "--project", tmp_path, exit_code=1).stderr.splitlines()
    assert "sync needs Python 3.14 and the 'camp' extra" in line
    assert "sync" in run_cli("--help").stdout
    assert "--truth" in run_cli("evaluate", "tracking", "--help").stdout
    assert "not an apetrap card" in run_cli("list", tmp_path, exit_code=1).stderr


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "apetrap", "--help"]
    stderr = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.split()[-1] for line in stderr.splitlines()}
    assert "click" in modules
    assert not modules & {"cv2", "numpy", "onnxruntime", "tqdm"}


def test_progress_without_terminal_logs_a_line_every_20_s(monkeypatch, capsys):
    console.configure_logging()
    now_s = 0.0
    monkeypatch.setattr("tqdm.std.time", lambda: now_s)
    with console.track_progress("clips", 10) as progress:
        for _ in range(7):
            now_s += 7
            progress.update()
    expected = "clips: 3 of 10, 00:49 left\nclips: 6 of 10, 00:28 left\n"
    assert capsys.readouterr().err == expected


def test_progress_on_terminal_is_cleared_for_messages_and_at_exit(monkeypatch):
    console.configure_logging()
    monkeypatch.setattr(sys, "stderr", terminal := FakeTerminal())
    with console.track_progress("clips", 10):
        console.logger.warning("message")
    redraws = [text.strip(" ") for text in terminal.getvalue().split("\r") if text]
    line = f"clips: |{' ' * 20}| 0 of 10, ? left"
    assert redraws == [line, "", "message\n", line, ""]
