"""Generate the demo's faces as averages of 24 C-Tai crops, so that no photo is redistributed."""

from pathlib import Path

import click
import cv2
import numpy as np

from apetrap.arrays import Floats, Image
from apetrap.commands.options import PATH
from apetrap.errors import raise_error
from apetrap.faces.face import Crop
from apetrap.faces.quality import assess_quality
from apetrap.imaging import encode_jpeg
from apetrap.sources.images import read_image
from apetrap_export.datasets.photos import complete_landmarks, list_photos
from apetrap_export.demo.render import ENROLLED_NAMES, FACES_DIRECTORY, UNKNOWN_NAME

CROPS_PER_FACE = 24
SIDE_PX = 160
TEMPLATE_PX = np.array([[0.375, 0.37], [0.625, 0.37], [0.5, 0.8]], np.float32) * SIDE_PX


def warp_to_template(crop: Crop) -> Floats:
    assert crop.landmarks is not None
    points = (crop.landmarks * crop.pixels.shape[1::-1]).astype(np.float32)
    transform, size = cv2.getAffineTransform(points, TEMPLATE_PX), (SIDE_PX, SIDE_PX)
    face = cv2.warpAffine(crop.pixels, transform, size, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(face * (75 / face[40:-20, 45:-45].mean()), np.float32)


def average_faces(faces: list[Floats]) -> Image:
    """Register the faces to their mean by optical flow: three landmarks alone leave it blurred."""
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    grid = np.dstack(np.meshgrid(*[np.arange(SIDE_PX, dtype=np.float32)] * 2))

    def equalise_grey(face: Floats) -> Image:
        return cv2.equalizeHist(cv2.cvtColor(cv2.convertScaleAbs(face), cv2.COLOR_BGR2GRAY))

    def register_face(face: Floats, target: Floats) -> Floats:
        flow = estimator.calc(equalise_grey(target), equalise_grey(face), None)  # type: ignore[call-overload]
        points = grid + cv2.GaussianBlur(flow, (0, 0), 3)
        return cv2.remap(face, points, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    mean = np.mean(faces, 0)
    for _ in range(3):
        mean = np.mean([register_face(face, mean) for face in faces], 0)
    sharpened = 2.2 * mean - 1.2 * cv2.GaussianBlur(mean, (0, 0), 2)
    return np.asarray(np.clip(sharpened, 0, 255), np.uint8)


def compute_crop_cost(crop: Crop) -> float:
    """Lowest for frontal crops of high quality."""
    assert crop.landmarks is not None
    points = crop.landmarks * crop.pixels.shape[1::-1]
    right_eye, left_eye, mouth = (complex(*point) for point in points)
    if right_eye == left_eye:
        return np.inf
    asymmetry = abs(((mouth - (right_eye + left_eye) / 2) / (left_eye - right_eye)).real)
    return asymmetry - assess_quality(crop).overall


@click.command(help=__doc__)
@click.argument("data_directory", type=PATH)
def main(data_directory: Path) -> None:
    photos = list_photos(data_directory / "ctai/faces.csv", raise_error, ["split=train"])
    FACES_DIRECTORY.mkdir(exist_ok=True)
    for name in (*ENROLLED_NAMES, UNKNOWN_NAME):
        crops = [
            Crop.from_image(read_image(photo.path), landmarks)
            for photo in photos
            if photo.individual == name
            and (landmarks := complete_landmarks(photo.landmarks_px)) is not None
        ]
        crops.sort(key=compute_crop_cost)
        faces = [warp_to_template(crop) for crop in crops[: 3 * CROPS_PER_FACE]]
        # The three subsets are disjoint, so the clip's face shares no crop with the gallery.
        for offset, suffix in enumerate(("clip", "photo-1", "photo-2")):
            jpeg_bytes = encode_jpeg(average_faces(faces[offset::3]), 92)
            (FACES_DIRECTORY / f"{name}-{suffix}.jpg").write_bytes(jpeg_bytes)


if __name__ == "__main__":
    main()
