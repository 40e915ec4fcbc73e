"""Render the skipped photos, suspected label errors and enrolled faces as one image."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import batched

import numpy as np

from apetrap.arrays import Image
from apetrap.drawing import AMBER, GREEN, RED, Colour, draw_caption
from apetrap.imaging import scale_image
from apetrap_export.datasets.faces import ExtractionResult, LabelledFace

_TILE_PX = 112
_COLUMN_COUNT = 12
_MAX_TILES_PER_SECTION = 10 * _COLUMN_COUNT
_MAX_ROWS = 560  # JPEG limits the height to 65,500 px


def render_contact_sheet(
    extraction: ExtractionResult, label_errors: Sequence[tuple[LabelledFace, str]]
) -> Image:
    skipped = [entry for entry in extraction.skipped if entry.reason != "no name"]
    sections = [
        [
            _render_tile(entry.thumbnail, entry.reason, entry.photo.path.name, RED)
            for entry in skipped[:_MAX_TILES_PER_SECTION]
        ],
        [_render_label_error(face, name) for face, name in label_errors[:_MAX_TILES_PER_SECTION]],
    ]
    crops_by_name = defaultdict(list)
    for face in sorted(extraction.faces, key=lambda face: (face.individual, -face.sample.quality)):
        crops_by_name[face.individual].append(face.sample.crop.pixels)
    for name, crops in crops_by_name.items():
        indices = np.linspace(0, len(crops) - 1, min(len(crops), _COLUMN_COUNT)).round().astype(int)
        title = f"{name} ({len(crops)})"
        sections.append([_render_tile(crops[index], "" if index else title) for index in indices])
    padding = (_render_tile(None),) * _COLUMN_COUNT
    rows = [
        np.hstack((row + padding)[:_COLUMN_COUNT])
        for tiles in sections
        for row in batched(tiles, _COLUMN_COUNT, strict=False)
    ]
    return np.vstack(rows[:_MAX_ROWS])


def _render_label_error(face: LabelledFace, predicted_name: str) -> Image:
    footer = f"{face.individual}: {face.photo.path.name}"
    return _render_tile(face.sample.crop.pixels, f"{predicted_name}?", footer, AMBER)


def _render_tile(
    image: Image | None, title: str = "", footer: str = "", colour: Colour = GREEN
) -> Image:
    tile = np.full((_TILE_PX, _TILE_PX, 3), 30, np.uint8)
    if image is not None:
        image = scale_image(image, (_TILE_PX - 2) / max(image.shape[:2]))
        top, left = ((_TILE_PX - side) // 2 for side in image.shape[:2])
        tile[top : top + image.shape[0], left : left + image.shape[1]] = image
    for text, bottom in ((title, 0), (footer[-18:], _TILE_PX)):
        if text:
            draw_caption(tile, text, (0, bottom), colour)
    return tile
