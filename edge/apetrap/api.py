"""The stable Python API. docs/api.md has examples; all other modules may change."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from msgspec.structs import replace

from apetrap.errors import InputError, raise_error
from apetrap.files import IMAGE_SUFFIXES, compute_content_id, find_files, format_path
from apetrap.identity.bundle import Bundle, read_bundle
from apetrap.pipeline.frame_processor import FrameProcessor
from apetrap.pipeline.images import Answer, ImageIdentifier
from apetrap.pipeline.models import Models
from apetrap.pipeline.serialisation import SourceInfo, scale_record
from apetrap.pipeline.track_classifier import TrackClassifier
from apetrap.settings import read_settings
from apetrap.sources.video import VideoReader
from apetrap.storage.record import StoredTrack

__all__ = ["Answer", "Bundle", "InputError", "StoredTrack", "identify", "open_bundle", "tracks_in"]

AnyPath = str | PathLike[str]


def open_bundle(path: AnyPath) -> Bundle:
    return read_bundle(Path(path))


def identify(
    bundle: Bundle, *pictures: AnyPath, cropped: bool = False, config: AnyPath | None = None
) -> Iterator[Answer]:
    """Yield an Answer per face in the given images or directories, like `apetrap identify`."""
    settings = read_settings(Path(config) if config else None)
    paths = find_files(map(Path, pictures), IMAGE_SUFFIXES, raise_error)
    return ImageIdentifier(bundle.recogniser, settings, cropped).identify_faces(paths, raise_error)


def tracks_in(
    video: AnyPath, bundle: Bundle | None = None, config: AnyPath | None = None
) -> Iterator[StoredTrack]:
    """Yield each track that `apetrap run --keep-unknown` would store, as it finishes."""
    path, models = Path(video), Models.from_bundle(bundle)
    settings = read_settings(Path(config) if config else None).with_keep_unknown()
    source_info = SourceInfo(format_path(path), compute_content_id(path))
    processor = FrameProcessor(models.detector, models.embedder, settings)
    classifier = TrackClassifier(models, settings)
    reader = VideoReader(path, square_pixels=True)
    for track, concurrent_tracks in processor.process_frames(reader):
        classification = classifier.classify_track(track, concurrent_tracks)
        result = classifier.create_result(track, classification, source_info)
        if isinstance(result, StoredTrack):
            yield replace(result, record=scale_record(result.record, reader.stored_size))
