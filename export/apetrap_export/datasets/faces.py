"""Extract the labelled individual's face from each photo or video."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

from apetrap.arrays import Image
from apetrap.errors import ErrorHandler, InputError, UnknownFormatError, attribute_errors_to
from apetrap.faces.detector import Detector
from apetrap.faces.face import Crop
from apetrap.faces.quality import assess_quality
from apetrap.faces.sample import FaceSample
from apetrap.files import MEDIA_SUFFIXES, UNKNOWN_FORMAT_REASON, get_skip_reason
from apetrap.identity.embedder import Embedder
from apetrap.imaging import limit_image_size
from apetrap.parallel import map_in_threads
from apetrap.pipeline.frame_processor import FrameProcessor
from apetrap.settings import Settings
from apetrap.sources.frame import Frame
from apetrap.sources.images import read_image
from apetrap.sources.video import VideoReader
from apetrap_export.datasets.photos import Photo, complete_landmarks

_THUMBNAIL_SIDE_PX = 160
_PRUNE_INTERVAL_FACES = 4000
_REASON_BY_QUALITY_TERM = {
    "size": "too small",
    "sharpness": "too blurred",
    "pose": "turned away",
    "lighting": "too dark or too bright",
}


@dataclass(frozen=True)
class LabelledFace:
    photo: Photo
    sample: FaceSample

    @property
    def individual(self) -> str:
        return self.photo.individual

    @property
    def encounter(self) -> str:
        return self.photo.encounter


@dataclass(frozen=True)
class SkippedPhoto:
    photo: Photo
    reason: str
    thumbnail: Image | None = None


@dataclass
class ExtractionResult:
    faces: list[LabelledFace] = field(default_factory=list)
    skipped: list[SkippedPhoto] = field(default_factory=list)
    face_count: int = 0
    """Includes pruned faces."""


_PhotoResult = list[FaceSample] | SkippedPhoto


class FaceExtractor:
    def __init__(
        self, cropped: bool, min_quality: float, use_labelled_landmarks: bool = False
    ) -> None:
        self._cropped, self._min_quality = cropped, min_quality
        self._use_labelled_landmarks = use_labelled_landmarks
        self._detector, self._embedder = Detector(), Embedder()

    def extract_faces(
        self,
        photos: Sequence[Photo],
        on_error: ErrorHandler,
        prune: Callable[[list[LabelledFace]], list[LabelledFace]] = list,
    ) -> ExtractionResult:
        """`prune` is applied periodically to the accumulated faces, to bound memory use."""
        names_by_path = defaultdict(set)
        for photo in photos:
            names_by_path[photo.path].add(photo.individual)

        def process_photo(photo: Photo) -> _PhotoResult | InputError | OSError:
            if not photo.individual:
                return SkippedPhoto(photo, "no name")
            if len(names_by_path[photo.path] - {""}) > 1:
                return SkippedPhoto(photo, "listed under several names")
            is_media = photo.path.suffix.lower() in MEDIA_SUFFIXES
            if not is_media and (reason := get_skip_reason(Path(photo.path.name))):
                return SkippedPhoto(photo, reason)
            try:
                with attribute_errors_to(photo.path):
                    return (self._process_video if photo.is_video else self._process_image)(photo)
            except UnknownFormatError as error:
                return error if is_media else SkippedPhoto(photo, UNKNOWN_FORMAT_REASON)
            except (InputError, OSError) as error:
                return error

        extraction, prune_threshold = ExtractionResult(), _PRUNE_INTERVAL_FACES
        for photo, result in map_in_threads(process_photo, photos, "extracting faces", on_error):
            if isinstance(result, list):
                if photo.is_video and not photo.encounter:  # its frames are near-duplicates
                    photo = replace(photo, encounter=photo.path.name)
                extraction.faces += [LabelledFace(photo, sample) for sample in result]
                extraction.face_count += len(result)
                if len(extraction.faces) > prune_threshold:
                    extraction.faces = prune(extraction.faces)
                    prune_threshold = len(extraction.faces) + _PRUNE_INTERVAL_FACES
            elif isinstance(result, SkippedPhoto):
                extraction.skipped.append(result)
            else:
                on_error(result)
                extraction.skipped.append(SkippedPhoto(photo, "unreadable"))
        return extraction

    def _process_image(self, photo: Photo) -> _PhotoResult:
        image, landmarks = read_image(photo.path), complete_landmarks(photo.landmarks_px)
        use_landmarks = self._use_labelled_landmarks and landmarks is not None
        if not self._cropped:
            detections = [
                (face, crop)
                for face, crop in self._detector.detect_crops(image)
                if landmarks is None or face.box.contains_point(*landmarks.mean(0))
            ]
            if len(detections) != 1:
                reason = "several faces" if detections else "no face"
                return SkippedPhoto(photo, reason, limit_image_size(image, _THUMBNAIL_SIDE_PX))
            face, crop = detections[0]
            if use_landmarks:
                crop = Crop.from_box(image, face.box, landmarks)
        elif use_landmarks:
            crop = Crop.from_image(image, landmarks)
        else:
            crop = self._detector.create_crop(image)
        return self._filter_by_quality(photo, [FaceSample.from_crop(crop)])

    def _process_video(self, photo: Photo) -> _PhotoResult:
        thumbnail: Image | None = None

        def capture_thumbnail(frame: Frame) -> None:
            nonlocal thumbnail
            if thumbnail is None:
                thumbnail = limit_image_size(frame.image, _THUMBNAIL_SIDE_PX)

        processor = FrameProcessor(self._detector, self._embedder, Settings())
        video = VideoReader(photo.path, square_pixels=True)
        tracks = [
            track
            for track, _ in processor.process_frames(video, capture_thumbnail)
            if track.is_confirmed and self._detector.verifier.verify_samples(track.samples)
        ]
        if not tracks:
            return SkippedPhoto(photo, "no face", thumbnail)
        pairs = combinations((track.trajectory for track in tracks), 2)
        if any(first.overlaps_in_time(second) for first, second in pairs):
            return SkippedPhoto(photo, "several faces", thumbnail)
        # Unmerged tracks may be different animals, so only the longest is used.
        samples = max(tracks, key=lambda track: track.detection_count).samples
        samples = [replace(sample, embedding=None) for sample in samples]
        return self._filter_by_quality(photo, samples)

    def _filter_by_quality(self, photo: Photo, samples: list[FaceSample]) -> _PhotoResult:
        if accepted := [sample for sample in samples if sample.quality >= self._min_quality]:
            return accepted
        terms = assess_quality(samples[0].crop)._asdict()
        reason = _REASON_BY_QUALITY_TERM[min(terms, key=terms.__getitem__)]
        return SkippedPhoto(photo, reason, samples[0].crop.pixels)
