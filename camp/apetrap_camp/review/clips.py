"""Playback of a track's source clip: the file itself, or an excerpt that any browser can decode."""

import io
import os
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from sqlite3 import Row
from typing import Any

import av
from flask import Blueprint, Response, abort, send_file

from apetrap.errors import InputError
from apetrap.files import IMAGE_SUFFIXES, compute_content_id
from apetrap.imaging import decode_jpeg, limit_image_size
from apetrap.sources.video import VideoReader
from apetrap.storage.record import StoredTrack
from apetrap_camp.project import tracks
from apetrap_camp.project.database import Project
from apetrap_camp.review.images import compute_tone_curve

blueprint = Blueprint("clips", __name__)

_BROWSER_MIME_TYPES = {".m4v": "video/mp4", ".mov": "video/mp4", ".mp4": "video/mp4"}
_MAX_EXCERPT_S, _EXCERPT_TAIL_S, _EXCERPT_SIDE_PX = 30.0, 3.0, 960
_MAX_EXCERPT_RATE_HZ = 30


def describe_playback(track: Row, stored: StoredTrack) -> dict[str, Any] | None:
    """Return what the player needs, or None if the source is not a reachable clip."""
    path = Path(track["clip"] or "")
    # os.path.isfile also returns False for an unreadable or malformed path.
    if path.suffix.lower() in IMAGE_SUFFIXES or not os.path.isfile(path):  # noqa: PTH113
        return None
    sources = [{"url": f"/tracks/{track['id']}/excerpt", "offsetS": track["start_s"]}]
    if path.suffix.lower() in _BROWSER_MIME_TYPES:
        sources.insert(0, {"url": f"/tracks/{track['id']}/clip", "offsetS": 0})
    return {
        "sources": sources,
        "startS": track["start_s"],
        "trajectory": stored.record.trajectory,
        "curve": stored.context_jpeg and compute_tone_curve(decode_jpeg(stored.context_jpeg)),
    }


@blueprint.get("/tracks/<int:track_id>/clip")
def send_clip(project: Project, track_id: int) -> Response:
    path = _verify_clip(tracks.get_track(project, track_id) or abort(404))
    return send_file(path.absolute(), _BROWSER_MIME_TYPES.get(path.suffix.lower()) or abort(404))


@blueprint.get("/tracks/<int:track_id>/excerpt")
def send_excerpt(project: Project, track_id: int) -> Response:
    track = tracks.get_track(project, track_id) or abort(404)
    end_s = min(track["end_s"] + _EXCERPT_TAIL_S, track["start_s"] + _MAX_EXCERPT_S)
    data = _transcode_excerpt(_verify_clip(track), track["source_id"], track["start_s"], end_s)
    return send_file(io.BytesIO(data), "video/webm")


def _verify_clip(track: Row) -> Path:
    """Cameras reuse file names, so another card may now be at the clip's path."""
    path = Path(track["clip"] or abort(404))
    status = path.stat()
    if _hash_clip(path, status.st_size, status.st_mtime_ns) != track["source_id"]:
        raise InputError(f"{path}: is now another file, not the clip of track {track['id']}")
    return path


@lru_cache(maxsize=64)
def _hash_clip(path: Path, _size: int, _modified_ns: int) -> str:
    return compute_content_id(path)


@lru_cache(maxsize=4)
def _transcode_excerpt(path: Path, _content_id: str, start_s: float, end_s: float) -> bytes:
    """Return VP8 in WebM. Time 0 of the excerpt is `start_s` of the clip."""
    buffer, next_time_s = io.BytesIO(), start_s - 1e-3
    with av.open(buffer, "w", "webm") as container:
        stream = container.add_stream("libvpx", options={"deadline": "realtime", "cpu-used": "12"})
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.time_base, encoder.bit_rate = Fraction(1, 1000), 3_000_000
        encoder.thread_count = 1  # libvpx's threads spin while they wait for each other
        try:
            for frame in VideoReader(path):
                if frame.time_s > end_s:
                    break
                if frame.time_s < next_time_s:
                    continue
                next_time_s = frame.time_s + 0.9 / _MAX_EXCERPT_RATE_HZ
                image: Any = limit_image_size(frame.image, _EXCERPT_SIDE_PX)
                if not encoder.is_open:
                    encoder.height, encoder.width = image.shape[:2]
                av_frame = av.VideoFrame.from_ndarray(image, "bgr24")
                av_frame.pts = max(round(1000 * (frame.time_s - start_s)), 0)
                av_frame.time_base = encoder.time_base
                container.mux(stream.encode(av_frame))
        except InputError:
            if not encoder.is_open:  # otherwise a truncated clip plays as far as it can
                raise
        container.mux(stream.encode())
    return buffer.getvalue()
