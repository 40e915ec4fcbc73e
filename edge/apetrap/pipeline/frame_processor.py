"""The per-frame pipeline for files: frames in, finished face tracks out.

A trap runs the same two stages on separate threads, with a `FrameBuffer` between them.
"""

from collections.abc import Callable, Iterable, Iterator

from apetrap.errors import ErrorHandler, InputError, raise_error
from apetrap.faces.detector import Detector
from apetrap.identity.embedder import Embedder
from apetrap.pipeline.face_stage import FaceStage, FinishedTrack
from apetrap.pipeline.motion_stage import MotionStage
from apetrap.pipeline.track_matcher import TrackMatcher
from apetrap.settings import Settings
from apetrap.sources.frame import Frame
from apetrap.tracking.supervisor import Mark
from apetrap.tracking.target import Target


class FrameProcessor:
    """Holds the tracking state of one source. It uses no clock or thread, so is deterministic."""

    def __init__(self, detector: Detector, embedder: Embedder, settings: Settings) -> None:
        self.motion_stage = MotionStage(settings)
        self.face_stage = FaceStage(detector, TrackMatcher(lambda: embedder), settings.faces)
        self.targets: list[Target] = []
        self.marks: list[Mark] = []

    def process_frame(self, frame: Frame) -> list[FinishedTrack]:
        """Run each stage on `frame`, unless it is skipped; return the tracks that finished."""
        has_unstable_face = self.face_stage.state.has_unstable_track
        if not self.motion_stage.is_frame_due(frame.time_s, has_unstable_face):
            return []
        # Subtract the background, track bodies, run the plug-ins, and schedule full-frame scans.
        motion = self.motion_stage.analyse_frame(frame)
        self.targets, self.marks = motion.targets, motion.marks
        # Detect, track and verify faces, assign them to bodies, and estimate the party size.
        return self.face_stage.update_tracks(frame, motion)

    def process_frames(
        self,
        frames: Iterable[Frame],
        on_frame: Callable[[Frame], None] | None = None,
        on_error: ErrorHandler = raise_error,
    ) -> Iterator[FinishedTrack]:
        """Yield every track. If `on_error` accepts a read error, the open tracks still follow."""
        try:
            for frame in frames:
                yield from self.process_frame(frame)
                if on_frame:
                    on_frame(frame)
        except InputError as error:
            on_error(error)
        yield from self.flush_tracks()

    def flush_tracks(self) -> list[FinishedTrack]:
        return self.face_stage.flush_tracks()
