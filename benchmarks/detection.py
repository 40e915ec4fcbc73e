"""Detector accuracy on real images outside its training set.

face_boxes.csv is model-labelled: a vision-language model read the boxes from evenly spaced frames
with a grid overlay. A face with no clearly visible eye is marked "hidden" and is ignored.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

from apetrap.arrays import Image
from apetrap.commands.options import PATH
from apetrap.faces.detector import Detector
from apetrap.identity.embedder import Embedder
from apetrap.imaging import limit_image_size
from apetrap.inference import WEIGHTS_DIRECTORY
from apetrap.pipeline.frame_processor import FrameProcessor
from apetrap.settings import Settings
from apetrap.sources.images import read_image
from apetrap.sources.video import VideoReader
from apetrap_export.augmentation import convert_to_grey
from apetrap_export.datasets.photos import list_photos
from apetrap_export.evaluate.detection import compute_recall_and_precision, count_images_with_faces
from benchmarks import DATA
from recipes.verifier_dataset import read_gcompris_photos

_LABELS_PATH = Path(__file__).parents[1] / "tests/acceptance/face_boxes.csv"
_NEGATIVE_PATTERNS = {
    "Pointing04, second person": ["pointing04/Person02/*.jpg"],
    "held-out scenes": ["scenes/empty/0[125].jpg", "scenes/other_animals_and_empty/?[13579].jpg"],
}
_GCOMPRIS_GORILLA_INDEX = 10


def find_data_files(*patterns: str) -> list[Path]:
    return sorted(path for pattern in patterns for path in DATA.glob(pattern))


def compute_landmark_errors(detector: Detector) -> list[float]:
    """Return each C-Tai test face's mean error, as a fraction of its size. A miss counts as 0.5."""
    errors = []
    for photo in list_photos(DATA / "ctai/faces.csv", print, ["split=test"]):
        if photo.landmarks_px is None:
            continue
        image = read_image(photo.path)
        if (landmarks_px := detector.proposer.locate_landmarks(image)) is None:
            errors.append(0.5)
        else:
            distances_px = np.linalg.norm(landmarks_px - photo.landmarks_px, axis=1)
            errors.append(np.nanmean(distances_px) / np.sqrt(image.shape[0] * image.shape[1]))
    return errors


def count_false_detections(detector: Detector) -> Counter[str]:
    """Count the tracks and detections in clips without apes, by outcome."""
    counts, settings = Counter[str](), Settings()
    for path in find_data_files("clips/no_apes/*.mp4", "pets09/*.avi"):
        processor = FrameProcessor(detector, Embedder(), settings)
        for track, _ in list(processor.process_frames(VideoReader(path))):
            if track.is_confirmed and detector.verifier.verify_samples(track.samples):
                outcome = "kept"
            elif settings.faces.is_long_enough(track.detection_count, track.end_s - track.start_s):
                outcome = "rejected by the verifier"
            else:
                outcome = "too short"
            counts.update({f"tracks {outcome}": 1, f"detections {outcome}": track.detection_count})
    return counts


def generate_negatives(gcompris_directory: Path) -> Iterator[tuple[str, Image]]:
    """Yield held-out images without an ape. Several views of each give more false faces."""
    animals = read_gcompris_photos(gcompris_directory / "erase.rcc")
    del animals[_GCOMPRIS_GORILLA_INDEX]
    scenes = list(map(read_image, find_data_files(*_NEGATIVE_PATTERNS["held-out scenes"])))
    for group, images in (("animals", animals), ("scenes", scenes)):
        for view in (limit_image_size(image, side) for image in images for side in (640, 320)):
            yield from ((group, view), (group, convert_to_grey(view[:, ::-1].copy())))
    for image in map(read_image, find_data_files("pointing04/Person02/*.jpg")[::3]):
        yield from (("person", image), ("person", convert_to_grey(image)))


@click.command(help=__doc__)
@click.option("--negatives", "gcompris_directory", type=PATH, help="GCompris's rcc directory.")
@click.option("--weights", default=WEIGHTS_DIRECTORY, type=PATH, help="With --negatives.")
def main(gcompris_directory: Path | None, weights: Path) -> None:
    if gcompris_directory:
        detector, counts = Detector(weights), Counter[str]()
        for group, image in generate_negatives(gcompris_directory):
            counts[group] += len(detector.detect_faces(image))
        print("false faces:", dict(counts))
        return
    for name, greyscale in (("colour", False), ("grey", True)):
        recall, precision = compute_recall_and_precision(
            _LABELS_PATH, DATA / "clips/apes", greyscale
        )
        print(f"ape clips, {name}: recall {recall:.1%}, precision {precision:.1%}")
    for name, patterns in _NEGATIVE_PATTERNS.items():
        paths = find_data_files(*patterns)
        print(f"{name}: a face in {count_images_with_faces(paths)} of {len(paths)}")
    detector = Detector()
    errors = compute_landmark_errors(detector)
    print(
        f"landmark error: median {np.median(errors):.1%}, mean {np.mean(errors):.1%} of face size"
    )
    print("false detections:", dict(sorted(count_false_detections(detector).items())))


if __name__ == "__main__":
    main()
