"""`apetrap track`."""

import logging
from pathlib import Path

import click

from apetrap.commands.options import PATH, config_option
from apetrap.console import ErrorReporter, format_count

logger = logging.getLogger(__name__)


@click.command()
@click.argument("video_path", metavar="VIDEO", type=PATH)
@click.option("--mot", required=True, type=PATH, help="The MOTChallenge text file to write.")
@click.option("--annotate", type=PATH, metavar="FILE.mp4", help="Also write the video with boxes.")
@config_option
def track(video_path: Path, mot: Path, annotate: Path | None, config: Path | None) -> None:
    """Track the moving bodies in a video, without face detection."""
    from apetrap.pipeline.body_tracks import MOT_KIND, VIDEO_KIND, write_body_tracks
    from apetrap.settings import read_settings
    from apetrap.sources.video import VideoReader
    from apetrap.storage.output import check_output_file

    settings, errors, video = read_settings(config), ErrorReporter(), VideoReader(video_path)
    check_output_file(mot, MOT_KIND, video_path, config)
    check_output_file(annotate, VIDEO_KIND, video_path, config)
    tracks = format_count(write_body_tracks(video, settings, mot, annotate, errors), "body track")
    logger.info("%s in %s: %s", tracks, format_count(video.decoded_frame_count, "frame"), mot)
    errors.exit_if_any()
