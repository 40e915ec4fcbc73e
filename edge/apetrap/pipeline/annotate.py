"""Write a copy of a clip with boxes, names and head directions, in a second pass."""

from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av

from apetrap.arrays import Image
from apetrap.drawing import AMBER, GREEN, RED, WHITE, Colour, draw_box, draw_direction_arrow
from apetrap.errors import InputError
from apetrap.faces.pose import compute_face_direction, estimate_head_rotation
from apetrap.faces.track import TrackSnapshot
from apetrap.pipeline.track_classifier import TrackClassification
from apetrap.sources.video import VideoReader
from apetrap.storage.output import stage_file
from apetrap.tracking.supervisor import Mark
from apetrap.tracking.target import Target
from apetrap.tracking.trajectory import Trajectory

_TIME_BASE = Fraction(1, 1000)
_QUANTISER = "4"


class _Label(NamedTuple):
    trajectory: Trajectory
    text: str
    colour: Colour
    is_body: bool


class VideoAnnotator:
    def __init__(self) -> None:
        self._labels: list[_Label] = []
        self._frames: list[tuple[Sequence[Target], Sequence[Mark]]] = []

    def add_frame(self, targets: Sequence[Target], marks: Sequence[Mark]) -> None:
        self._frames.append((targets, marks))

    def add_track(self, track: TrackSnapshot, classification: TrackClassification) -> None:
        name, confidence = classification.individual, classification.identification.confidence
        text, colour = (f"{name} {confidence:.2f}", GREEN) if name else ("unknown", AMBER)
        self._labels.append(_Label(track.trajectory, text, colour, is_body=False))
        if name:
            self._labels.insert(0, _Label(track.body_trajectory, name, colour, is_body=True))

    def write_video(self, video: VideoReader, output_path: Path, kind: str) -> None:
        """Keep the timing and display shape of `video`. `kind` is as for `stage_file`."""
        with (
            stage_file(output_path, kind, video.path) as staged_path,
            av.open(str(staged_path), "w", format="mp4") as container,
        ):
            stream = container.add_stream("mpeg4", max(round(video.frame_rate_hz), 1))
            encoder, pts = stream.codec_context, -1
            # The first pass has reported any truncation; annotate the readable frames.
            with suppress(InputError):
                for frame, (targets, marks) in zip(video, self._frames, strict=False):
                    if pts < 0:
                        width, height = encoder.width, encoder.height = video.stored_size
                        encoder.sample_aspect_ratio = video.display_aspect_ratio * height / width
                        encoder.pix_fmt, encoder.time_base = "yuv420p", _TIME_BASE
                        encoder.options = {"qmin": _QUANTISER, "qmax": _QUANTISER}
                    self._draw_annotations(frame.image, frame.time_s, targets, marks)
                    av_frame = av.VideoFrame.from_ndarray(frame.image, "bgr24")
                    pts = max(round(frame.time_s / _TIME_BASE), pts + 1)
                    av_frame.pts, av_frame.time_base = pts, _TIME_BASE
                    container.mux(stream.encode(av_frame))
            if pts < 0:
                raise InputError(f"{video.path}: no frame could be decoded for annotation")
            container.mux(stream.encode())

    def _draw_annotations(
        self, image: Image, time_s: float, targets: Sequence[Target], marks: Sequence[Mark]
    ) -> None:
        boxes = ((label, label.trajectory.interpolate_box(time_s)) for label in self._labels)
        visible = [(label, box) for label, box in boxes if box]
        # Estimate the rotations first: drawing overwrites the faces' pixels.
        rotations = [
            None if label.is_body else estimate_head_rotation(image[box.get_slices(image.shape)])
            for label, box in visible
        ]
        body_boxes = [box for label, box in visible if label.is_body]
        for target in targets:
            if not any(box.compute_iou(target.box) > 0.5 for box in body_boxes):
                draw_box(image, target.box, WHITE, str(target.id), thin=True)
        for mark in marks:
            draw_box(image, mark.box, RED, mark.label, thin=True)
        for (label, box), rotation in zip(visible, rotations, strict=True):
            draw_box(image, box, label.colour, label.text, thin=label.is_body)
            if rotation is not None:
                draw_direction_arrow(image, box, compute_face_direction(rotation), label.colour)
