"""Track only the bodies in a video, on every frame, and write MOTChallenge text."""

from pathlib import Path

from apetrap.console import track_progress
from apetrap.errors import ErrorHandler, InputError
from apetrap.pipeline.annotate import VideoAnnotator
from apetrap.settings import Settings
from apetrap.sources.video import VideoReader
from apetrap.storage.output import stage_file
from apetrap.tracking.mot import format_mot_lines
from apetrap.tracking.supervisor import Supervisor, load_modules
from apetrap.tracking.tracker import BodyTracker

MOT_KIND, VIDEO_KIND = "MOT file", "video of body tracks"


def write_body_tracks(
    video: VideoReader,
    settings: Settings,
    mot_path: Path,
    annotation_path: Path | None,
    on_error: ErrorHandler,
) -> int:
    """Return the track count. If `video` is truncated, write its readable part."""
    tracker, supervisor = BodyTracker(settings.motion), Supervisor(load_modules(settings.modules))
    lines, track_ids, annotator = list[str](), set[int](), VideoAnnotator()
    try:
        with track_progress("frames", video.declared_frame_count) as progress:
            for frame in video:
                targets = tracker.update_targets(frame)
                marks = supervisor.run_modules(frame, targets)
                lines += format_mot_lines(frame.index, targets)
                track_ids.update(target.id for target in targets if not target.is_obscured)
                if annotation_path:
                    annotator.add_frame(targets, marks)
                progress.update()
    except InputError as error:
        if not video.decoded_frame_count:
            raise
        on_error(error)
    with stage_file(mot_path, MOT_KIND) as staged_path:
        staged_path.write_bytes("".join(lines).encode())
    if annotation_path:
        annotator.write_video(VideoReader(video.path), annotation_path, VIDEO_KIND)
    return len(track_ids)
