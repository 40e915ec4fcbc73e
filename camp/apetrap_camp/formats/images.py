"""Copy one image of each track into an export."""

import math
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from io import FileIO
from pathlib import Path

import numpy as np

from apetrap.boxes import Box
from apetrap.errors import attribute_errors_to
from apetrap.imaging import decode_jpeg, encode_jpeg
from apetrap_camp.project.database import Project
from apetrap_camp.project.detections import Detection
from apetrap_camp.project.media import FULL_IMAGE_BOX, get_pack_path, read_stored_track

_COPY_THREADS = 4  # copying is I/O-bound
_UNSAFE_CHARACTERS = re.compile("[^A-Za-z0-9]+")
_BAR_FRACTION = 0.15
_JPEG_QUALITY = 90


class ImageCopier:
    """Collects copy requests, so that each pack is read once and sequentially.

    Trail cameras print an information bar, which may include their position. Unless
    `shows_whole_frames`, the edges where it can be are blacked out in every image from a file.
    """

    def __init__(self, project: Project, shows_whole_frames: bool) -> None:
        self._project, self._shows_whole_frames = project, shows_whole_frames
        self._requests: dict[str, list[tuple[int, str, Detection]]] = defaultdict(list)

    def add_image(self, track: Detection, directory: Path) -> str:
        """Return the file name. It has only letters, digits and dots, as Wildbook requires."""
        name = _UNSAFE_CHARACTERS.sub(".", track.id) + ".jpg"
        self._requests[track.pack_name].append((track.image_offset, f"{directory}/{name}", track))
        return name

    def copy_images(self) -> None:
        with ThreadPoolExecutor(_COPY_THREADS) as pool:
            list(pool.map(self._copy_from_pack, self._requests))

    def _copy_from_pack(self, pack_name: str) -> None:
        pack_path = get_pack_path(self._project, pack_name)
        with attribute_errors_to(pack_path), pack_path.open("rb", buffering=0) as pack:
            for offset, path, track in sorted(self._requests[pack_name]):
                may_show_bar = bool(track.clip) and not self._shows_whole_frames
                if track.image_box_json == FULL_IMAGE_BOX:
                    jpeg = self._read_crop(track, may_show_bar)
                else:
                    pack.seek(offset)
                    jpeg = pack.read(track.image_size)
                    jpeg = _mask_image(jpeg) if may_show_bar else jpeg
                # A Path or a buffer would add to the cost of writing a small file.
                with FileIO(path, "w") as file:
                    while jpeg:
                        jpeg = jpeg[file.write(jpeg) :]

    def _read_crop(self, track: Detection, may_show_bar: bool) -> bytes:
        stored = read_stored_track(self._project, track.row_id)
        jpeg, record = stored.crop_jpegs[0], stored.record
        frame = Box(0, 0, *record.frame_size)
        if track.is_near_person and not track.has_face:
            return _mask_image(jpeg, frame, fraction=1)  # a body's crop may be of the person
        if not may_show_bar:
            return jpeg
        return _mask_image(jpeg, frame, Box(*record.crops[0].box).get_intersection(frame))


def _mask_image(
    jpeg: bytes, frame: Box | None = None, crop: Box | None = None, fraction: float = _BAR_FRACTION
) -> bytes:
    """Black out the edges of `frame` in `jpeg`, which shows `crop`. Both default to the image."""
    image = decode_jpeg(jpeg)
    frame = frame or Box.from_shape(image.shape)
    crop = crop or frame
    rows = _get_visible_range(frame.height, fraction, crop.top, crop.height, image.shape[0])
    columns = slice(None)
    if frame.height > frame.width:  # it may have been rotated, with its bar at a side
        columns = _get_visible_range(frame.width, fraction, crop.left, crop.width, image.shape[1])
    masked = np.zeros_like(image)
    masked[rows, columns] = image[rows, columns]
    return encode_jpeg(masked, _JPEG_QUALITY)


def _get_visible_range(
    frame_px: float, fraction: float, crop_start_px: float, crop_px: float, image_px: int
) -> slice:
    """Map one axis of the frame, less `fraction` at each end, to the pixels of its crop."""
    start_px, stop_px = (
        max(frame_px * edge - crop_start_px, 0) * image_px / max(crop_px, 1)
        for edge in (fraction, 1 - fraction)
    )
    return slice(math.ceil(start_px), math.floor(stop_px))
