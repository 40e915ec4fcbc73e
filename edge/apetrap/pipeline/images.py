"""Detect and identify faces in still images."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import to_builtins

from apetrap.boxes import Box
from apetrap.errors import ErrorHandler, InputError, attribute_errors_to
from apetrap.faces.detector import Detector
from apetrap.faces.face import LANDMARK_NAMES
from apetrap.faces.pose import estimate_head_rotation
from apetrap.faces.quality import assess_quality
from apetrap.faces.sample import FaceSample, select_best_samples
from apetrap.files import format_path
from apetrap.identity.decision import EMPTY_IDENTIFICATION, Identification, resolve_name_conflicts
from apetrap.identity.recogniser import Recogniser
from apetrap.parallel import map_in_threads
from apetrap.settings import Settings
from apetrap.sources.images import read_image


class Answer(NamedTuple):
    path: Path
    box: Box | None
    identification: Identification
    individual: str | None

    def to_dict(self) -> dict[str, Any]:
        return {
            "path": format_path(self.path),
            "individual": self.individual,
            "confidence": round(self.identification.confidence, 4),
            "candidates": to_builtins(self.identification.candidates),
        } | ({"box": self.box.round_to_pixels()} if self.box else {})

    def format_text(self) -> str:
        top_name = self.identification.top_candidate_name
        text = f"{top_name} {self.identification.confidence:.2f}"
        if not self.individual:
            text = f"unknown (nearest: {text})" if top_name else "no face"
        box = f" {list(self.box.round_to_pixels())}" if self.box else ""
        return f"{format_path(self.path)}{box}: {text}"


class ImageIdentifier:
    def __init__(self, recogniser: Recogniser, settings: Settings, cropped: bool) -> None:
        self._recogniser, self._settings, self._is_cropped = recogniser, settings, cropped
        self._detector = Detector()

    def identify_faces(self, paths: Sequence[Path], on_error: ErrorHandler) -> Iterator[Answer]:
        for _, answers in map_in_threads(self._identify_image, paths, "images", on_error):
            yield from answers

    def identify_directories(
        self, paths: Sequence[Path], on_error: ErrorHandler
    ) -> Iterator[Answer]:
        """Treat the images in each directory as one track."""
        paths_by_directory: dict[Path, list[Path]] = defaultdict(list)
        for path in paths:
            paths_by_directory[path.parent].append(path)

        def identify_directory(directory: Path) -> tuple[Answer, list[InputError | OSError]]:
            best: list[FaceSample] = []
            errors: list[InputError | OSError] = []
            for path in paths_by_directory[directory]:
                try:
                    with attribute_errors_to(path):
                        samples = self._read_samples(path)
                except (InputError, OSError) as error:
                    errors.append(error)
                    continue
                if len(samples) == 1:  # an image with several faces is ambiguous
                    best = select_best_samples(best + samples)
            identification = self._identify_samples(best) if best else EMPTY_IDENTIFICATION
            return self._create_answer(directory, None, identification), errors

        results = map_in_threads(identify_directory, [*paths_by_directory], "directories", on_error)
        for _, (answer, errors) in results:
            for error in errors:
                on_error(error)
            yield answer

    def _identify_image(self, path: Path) -> list[Answer]:
        samples = self._read_samples(path)
        joint = resolve_name_conflicts([self._identify_samples([sample]) for sample in samples])
        return [
            self._create_answer(path, None if self._is_cropped else sample.box, identification)
            for sample, identification in zip(samples, joint, strict=True)
        ]

    def _read_samples(self, path: Path) -> list[FaceSample]:
        image = read_image(path)
        if self._is_cropped:
            return [FaceSample.from_crop(self._detector.create_crop(image))]
        detections = self._detector.detect_crops(image)
        return [replace(FaceSample.from_crop(crop), box=face.box) for face, crop in detections]

    def _identify_samples(self, samples: Sequence[FaceSample]) -> Identification:
        min_quality = self._settings.faces.min_quality
        if usable := [sample for sample in samples if sample.quality >= min_quality]:
            return self._recogniser.identify_samples(usable)
        # Low-quality crops have similar embeddings across individuals: rank, but never accept.
        return replace(self._recogniser.identify_samples(samples), confidence=0.0)

    def _create_answer(self, path: Path, box: Box | None, identification: Identification) -> Answer:
        name = identification.get_accepted_name(self._settings.identity.min_confidence)
        return Answer(path, box, identification, name)


def describe_faces(detector: Detector, path: Path) -> list[dict[str, Any]]:
    """Return the `faces` field of `detect --json`."""
    return [
        {
            "box": face.box.round_to_pixels(),
            "score": round(face.score, 4),
            "landmarks": dict(zip(LANDMARK_NAMES, face.landmarks.round(1).tolist(), strict=True)),
            "quality": round(assess_quality(crop).overall, 3),
            "rotation": estimate_head_rotation(crop.pixels).round(3).tolist(),
        }
        for face, crop in detector.detect_crops(read_image(path))
    ]
