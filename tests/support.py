"""Helpers for testing through the commands."""

import json
import os
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
from click.testing import CliRunner

from apetrap.cli import main

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("APETRAP_DATA") or ROOT.parent / "shared" / "data")


class CliResult(NamedTuple):
    stdout: str
    stderr: str

    @property
    def json_lines(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


def run_cli(*arguments, exit_code=0, stdin=None):
    """Run `apetrap` in this process. An exception that would print a traceback fails the test."""
    result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
    assert result.exit_code == exit_code, result.stderr
    return CliResult(result.stdout, result.stderr)


def list_tracks(card):
    return run_cli("list", card, "--json").json_lines


def list_individuals(card):
    return [track["individual"] for track in list_tracks(card)]


def write_video(path, images, times_s=None, codec="libx264", rotation=0, rate=20, options=None):
    with av.open(str(path), "w", options=options or {}) as container:
        stream = container.add_stream(codec, rate)
        encoder = stream.codec_context
        encoder.height, encoder.width = images[0].shape[:2]
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        encoder.bit_rate = 3_000_000
        encoder.options = {"preset": "ultrafast"} if codec == "libx264" else {}
        if times_s is not None:
            encoder.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image.copy(), "bgr24")
            if times_s is not None:
                frame.pts, frame.time_base = round(1000 * times_s[index]), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
