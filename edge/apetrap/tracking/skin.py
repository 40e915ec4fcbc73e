"""The `face-and-hands` plug-in: skin colour tracking inside each body's box."""

from collections.abc import Iterator, Sequence

import numpy as np

from apetrap.boxes import Box
from apetrap.imaging import limit_image_size
from apetrap.sources.frame import Frame
from apetrap.tracking.blobs import find_blobs
from apetrap.tracking.chrominance import ColourModel
from apetrap.tracking.supervisor import Mark
from apetrap.tracking.target import Target

_MAX_CROP_SIDE_PX = 96
_MIN_CONTRAST = 0.5
_MIN_BLOB_PX = 8
_MIN_SKIN_RED_FRACTION = 0.38  # Skin of people and young apes is redder than fur or foliage.


class FaceAndHands:
    """Requires daylight and pale skin, so identification does not depend on it."""

    value = 10

    def __init__(self) -> None:
        self._states: dict[int, tuple[ColourModel, Box]] = {}

    def look(self, frame: Frame, targets: Sequence[Target]) -> Iterator[Mark]:
        previous_states, self._states = self._states, {}
        for target in targets:
            rows, columns = target.box.scale_size(1.15).get_slices(frame.image.shape)
            crop = limit_image_size(frame.image[rows, columns], _MAX_CROP_SIDE_PX)
            bounds, (height, width) = Box.from_shape(crop.shape), crop.shape[:2]
            if target.id in previous_states:
                colour_model, head = previous_states[target.id]
            else:
                head = Box(0.25 * width, 0.07 * height, 0.5 * width, 0.3 * height)
                red_mask = crop[..., 2] > _MIN_SKIN_RED_FRACTION * (crop.sum(2) + 12)
                red_mask &= crop[..., 2] > 1.1 * crop[..., 1]
                colour_model = ColourModel(crop, head, bounds, red_mask)
            skin_mask = (colour_model.compute_probabilities(crop) > 0.3).astype(np.uint8)
            boxes = [blob.box for blob in find_blobs(skin_mask, bounds, _MIN_BLOB_PX)][:3]
            face = max(boxes, key=head.compute_overlap, default=None)
            if colour_model.contrast < _MIN_CONTRAST or not (face and head.compute_overlap(face)):
                continue
            self._states[target.id] = colour_model, face.scale_size(1.5)
            scale = (rows.stop - rows.start) / height
            for box in boxes:
                source_box = box.scale_coordinates(scale).add_offset(columns.start, rows.start)
                yield Mark("face" if box is face else "hand", source_box)
