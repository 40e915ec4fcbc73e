"""Proposal maps, alignment and crop quality."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from apetrap.boxes import Box
from apetrap.faces.alignment import align_crop
from apetrap.faces.face import Crop, Face
from apetrap.faces.proposals import MAP_STRIDE_PX, decode_maps, encode_maps
from apetrap.faces.quality import assess_quality
from apetrap_export.demo.render import FACES_DIRECTORY

FACE_IMAGE = cv2.imread(str(FACES_DIRECTORY / "Sumatra-clip.jpg"))
LANDMARKS = np.array([[60.0, 59], [100, 59], [80, 128]])
CROP = Crop.from_image(FACE_IMAGE, LANDMARKS)


@given(st.integers(0, 2**32 - 1).map(np.random.default_rng))
def test_decode_maps_inverts_encode_maps(rng):
    box = Box.from_centre(*rng.uniform(30, 90, 2), *rng.uniform(20, 120, 2))
    expected = Face(box, 1, rng.uniform(0, 120, (3, 2)))
    cells_px = (np.indices((16, 16)).reshape(2, -1).T[:, ::-1] + 0.5) * MAP_STRIDE_PX
    logits = 3 - np.linalg.norm(cells_px - box.centre, axis=1) / 4
    maps = np.column_stack([logits, encode_maps(expected, cells_px)]).T.reshape(11, 16, 16)
    (face,) = decode_maps(maps, 0.3)
    assert face.box == pytest.approx(expected.box)
    assert face.landmarks == pytest.approx(expected.landmarks)


def test_align_crop_is_invariant_to_90_degree_rotation():
    landmarks = LANDMARKS[:, ::-1] * (1, -1) + (0, 159)
    rotated = Crop.from_image(np.ascontiguousarray(np.rot90(FACE_IMAGE)), landmarks)
    assert cv2.absdiff(align_crop(rotated, 100), align_crop(CROP, 100)).mean() < 4


@pytest.mark.parametrize(
    ("component", "image", "landmarks"),
    [
        ("size", cv2.resize(FACE_IMAGE, (26, 26)), LANDMARKS * 26 / 160),
        ("sharpness", cv2.GaussianBlur(FACE_IMAGE, (0, 0), 5), LANDMARKS),
        ("sharpness", cv2.blur(FACE_IMAGE, (41, 1)), LANDMARKS),
        ("pose", FACE_IMAGE, LANDMARKS[[0, 0, 2]]),
        ("lighting", FACE_IMAGE // 20, LANDMARKS),
        ("lighting", cv2.convertScaleAbs(FACE_IMAGE, alpha=7), LANDMARKS),
    ],
)
def test_quality_component_decreases_under_matching_degradation(component, image, landmarks):
    assert getattr(assess_quality(CROP), component) > 0.85
    assert getattr(assess_quality(Crop.from_image(image, landmarks)), component) < 0.5
