"""Faces and context images, with their exposure normalised for display."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from flask import Blueprint, Response, abort, request

from apetrap.arrays import Image
from apetrap.errors import attribute_errors_to
from apetrap.imaging import decode_jpeg, encode_jpeg
from apetrap_camp.project import gallery, media
from apetrap_camp.project.database import Project
from apetrap_camp.project.tracks import list_recent_track_ids

blueprint = Blueprint("images", __name__)

_TARGET_MEDIAN = 0.4
_MIN_GAMMA = 0.4
_MIN_RANGE = 48
"""In grey levels. It limits the gain, which would otherwise amplify noise in a black image."""


class ReferenceFaces(NamedTuple):
    urls: list[str]
    are_confirmed: bool


class ToneCurve(NamedTuple):
    """Maps a value in [0, 1] to ((value - black) * gain) ** gamma."""

    black: float
    gain: float
    gamma: float


def get_reference_faces(
    project: Project, root_id: int, limit: int, excluded_track_id: int = 0
) -> ReferenceFaces:
    """Return enrolled and confirmed faces, about half each, or else unreviewed ones."""
    gallery_ids = gallery.list_gallery_ids(project, root_id, limit)
    track_limit = max(limit // 2, limit - len(gallery_ids))
    track_ids = list_recent_track_ids(project, root_id, True, excluded_track_id, track_limit)
    if not (are_confirmed := bool(gallery_ids or track_ids)):
        track_ids = list_recent_track_ids(project, root_id, False, excluded_track_id, limit)
    urls = [f"/gallery/{id_}" for id_ in gallery_ids[: limit - len(track_ids)]]
    return ReferenceFaces(urls + [f"/tracks/{id_}/crops/0" for id_ in track_ids], are_confirmed)


def compute_tone_curve(image: Image) -> ToneCurve:
    """Stretch the levels, then brighten the centre, as a dark face often has a bright surround."""
    grey = cv2.cvtColor(cv2.resize(image, (48, 48)), cv2.COLOR_BGR2GRAY)
    black, white = np.sort(grey, None)[[grey.size // 200, -grey.size // 200]].tolist()
    black = min(black, _MIN_RANGE)
    level_range = max(white - black, _MIN_RANGE)
    median = (float(np.median(grey[12:36, 12:36])) - black) / level_range
    gamma = math.log(_TARGET_MEDIAN) / math.log(min(max(median, 0.01), _TARGET_MEDIAN))
    return ToneCurve(black / 255, 255 / level_range, max(gamma, _MIN_GAMMA))


@blueprint.get("/tracks/<int:track_id>/crops/<int:index>")
def send_crop(project: Project, track_id: int, index: int) -> Response:
    jpegs = media.read_stored_track(project, track_id).crop_jpegs
    return _send_image(jpegs[index] if index < len(jpegs) else None)


@blueprint.get("/tracks/<int:track_id>/context")
def send_context_image(project: Project, track_id: int) -> Response:
    return _send_image(media.read_stored_track(project, track_id).context_jpeg)


@blueprint.get("/gallery/<int:gallery_id>")
def send_gallery_face(project: Project, gallery_id: int) -> Response:
    return _send_image(gallery.get_gallery_jpeg(project, gallery_id))


def _send_image(jpeg: bytes | None) -> Response:
    if not jpeg:
        abort(404)
    if "original" not in request.args:
        with attribute_errors_to(request.path):
            image = decode_jpeg(jpeg)
        black, gain, gamma = compute_tone_curve(image)
        levels = ((np.linspace(0, 1, 256) - black) * gain).clip(0, 1) ** gamma
        jpeg = encode_jpeg(cv2.LUT(image, (255 * levels).round().astype(np.uint8)), 92)
    headers = {"Cache-Control": "private, max-age=43200, immutable"} if "v" in request.args else {}
    return Response(jpeg, mimetype="image/jpeg", headers=headers)
