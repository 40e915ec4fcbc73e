"""MegaDetector JSON 1.6, which Timelapse imports, with one image per track."""

import json
from pathlib import Path
from typing import Any

import msgspec

from apetrap import __version__
from apetrap.storage.output import stage_directory, stage_file
from apetrap_camp.census.survey import Survey
from apetrap_camp.formats.export import ExportOptions
from apetrap_camp.formats.images import ImageCopier
from apetrap_camp.project.detections import Detection
from apetrap_camp.project.source_files import SourceFile


def write_export(survey: Survey, path: Path, options: ExportOptions) -> list[Detection]:
    path = path / "recognitions.json" if path.is_dir() else path
    tracks = [track for event in survey.events for track in event.tracks if track.has_image]
    names = sorted({track.individual for track in tracks if track.individual})
    category_ids = {name: str(number) for number, name in enumerate(names, 1)}
    image_directory = path.with_name(directory_name := f"{path.stem}-pictures")
    copier = ImageCopier(survey.project, options.shows_whole_frames)
    with (
        stage_file(path, "timelapse export") as staged,
        stage_directory(image_directory, "timelapse pictures") as staging,
    ):
        images, day_directories = list[dict[str, Any]](), dict[str, Path]()
        for track in tracks:
            # One directory per day: Timelapse is slow on large directories.
            day = "undated" if track.time_s is None else track.start.date().isoformat()
            if day not in day_directories:
                day_directories[day] = staging / day
                day_directories[day].mkdir()
            file = f"{directory_name}/{day}/{copier.add_image(track, day_directories[day])}"
            images.append({"file": file, "detections": [_build_detection(track, category_ids)]})
        copier.copy_images()
        for relative_path, blank_file in survey.list_blank_files().items():
            images.append({"file": relative_path, "detections": []} | _describe_video(blank_file))
        document = {
            "info": {"format_version": "1.6", "detector": f"apetrap {__version__}"},
            "detection_categories": {"1": "animal", "2": "person", "3": "vehicle"},
            "classification_categories": {id_: name for name, id_ in category_ids.items()},
            "images": images,
        }
        staged.write_bytes(json.dumps(document).encode())
    return tracks


def _describe_video(file: SourceFile) -> dict[str, Any]:
    """The format requires both fields. Cards store no frame numbers, and version 1 no rate."""
    fields = {"frame_rate": file.frame_rate_hz or 0.0, "frames_processed": []}
    return fields if file.kind == "video" else {}


def _build_detection(track: Detection, category_ids: dict[str, str]) -> dict[str, Any]:
    # conf is 1: every stored track passed the verifier, whose score is not stored.
    detection = {"category": "1", "conf": 1.0, "bbox": msgspec.json.decode(track.image_box_json)}
    if track.individual:
        score = 1.0 if track.is_reviewed else float(track.confidence)
        detection["classifications"] = [[category_ids[track.individual], score]]
    return detection
