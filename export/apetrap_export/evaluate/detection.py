"""Face-detection accuracy, and how often scenes without apes trigger a face search."""

import csv
import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from apetrap.boxes import Box
from apetrap.faces.detector import Detector
from apetrap.identity.embedder import Embedder
from apetrap.pipeline.frame_processor import FrameProcessor
from apetrap.settings import Settings
from apetrap.sources.frame import Frame
from apetrap.sources.images import read_image
from apetrap.sources.video import VideoReader
from apetrap_export.augmentation import convert_to_grey


class SearchRate(NamedTuple):
    searched_fraction: float
    ape_track_count: int


def compute_recall_and_precision(
    labels_path: Path, clip_directory: Path, greyscale: bool = False
) -> tuple[float, float]:
    """Match detections to one labelled box per frame at IoU 0.5, ignoring hidden faces."""
    with labels_path.open() as file:
        labels = {(row["clip"], int(row["frame"])): row for row in csv.DictReader(file)}
    detector = Detector()
    face_count = detection_count = hit_count = 0
    for clip_name in {clip_name for clip_name, _ in labels}:
        for frame in VideoReader(clip_directory / f"{clip_name}.mp4"):
            if row := labels.get((clip_name, frame.index)):
                true_box = Box(*(float(row[field]) for field in Box._fields))
                image = convert_to_grey(frame.image) if greyscale else frame.image
                boxes = [face.box for face in detector.detect_faces(image)]
                if row["face"] == "hidden":
                    boxes = [box for box in boxes if box.compute_overlap(true_box) < 0.5]
                face_count += row["face"] == "visible"
                detection_count += len(boxes)
                hit_count += any(box.compute_iou(true_box) >= 0.5 for box in boxes)
    return hit_count / face_count, hit_count / detection_count


def count_images_with_faces(paths: Iterable[Path]) -> int:
    detector = Detector()
    return sum(bool(detector.detect_faces(read_image(path))) for path in paths)


def measure_search_rate(
    frames: Iterable[Frame], start_s: float = 10.0, end_s: float = math.inf
) -> SearchRate:
    """Count searched frames from `start_s`, the background's warm-up time, to `end_s`.

    Ape tracks are counted over all frames.
    """
    detector = Detector()
    processor = FrameProcessor(detector, Embedder(), Settings())
    scheduler = processor.face_stage.scheduler
    finished_tracks, search_counts = [], []
    for frame in frames:
        previous_count = scheduler.searched_frame_count
        finished_tracks += processor.process_frame(frame)
        if start_s <= frame.time_s < end_s:
            search_counts.append(scheduler.searched_frame_count - previous_count)
    ape_track_count = sum(
        track.is_confirmed and detector.verifier.verify_samples(track.samples)
        for track, _ in finished_tracks + processor.flush_tracks()
    )
    return SearchRate(sum(search_counts) / len(search_counts), ape_track_count)
