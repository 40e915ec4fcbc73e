"""Upright, timestamped frames from a video file. Works with PyAV 10 (Pi OS Bookworm) and later."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from apetrap.arrays import Image
from apetrap.errors import InputError, UnknownFormatError
from apetrap.files import IMAGE_SUFFIXES, require_nonempty_file
from apetrap.sources.frame import Frame
from apetrap.sources.video_time import HEADER_BYTES, find_video_time

MAX_FRAME_PIXELS = 8192 * 4320
MAX_DURATION_S = 12 * 3600
_DEFAULT_FRAME_RATE_HZ = 25.0
_AV_VERSION = int(av.__version__.partition(".")[0])
# FFmpeg's other demuxers would read text as video, or open the files that a playlist names.
_DEMUXERS = "asf,avi,dv,flv,h264,hevc,m4v,matroska,mjpeg,mov,mpeg,mpegts,mpegvideo,mxf,ogg"
# These store the video's length. FFmpeg estimates it for the others, which proves nothing.
_TIMED_DEMUXERS = ("asf", "avi", "flv", "matroska", "mov")
_OPEN_MESSAGE = "not a video, or truncated before its index was written"
_MAX_FRAME_GAP_S = 3600
_END_TOLERANCE_FRAMES = 2.5
_END_TOLERANCE_S = 1.0  # Where only the whole container's duration is stored.

# Older PyAV forwards FFmpeg's messages, which do not name the file.
logging.getLogger("libav").setLevel(logging.CRITICAL + 1)


class VideoReader:
    def __init__(self, path: Path, square_pixels: bool = False) -> None:
        """With `square_pixels`, anamorphic frames are resampled to their display shape."""
        require_nonempty_file(path)
        self.path, self._container = path, _open_container(path)
        self._demuxer = self._container.format.name.partition(",")[0]
        try:
            self._stream = stream = self._select_stream()
        except InputError:
            self.close()
            raise
        self._decoder = stream.codec_context
        self._decoder.thread_count = 1
        # A raw stream's average rate is always 25, whatever rate it declares.
        average_rate = None if self._demuxer == "h264" else stream.average_rate
        frame_rate_hz = float(average_rate or stream.guessed_rate or 0)
        self.frame_rate_hz = frame_rate_hz if 0 < frame_rate_hz <= 1000 else _DEFAULT_FRAME_RATE_HZ
        self.declared_frame_count = stream.frames or round(
            self._get_declared_duration_s(stream) * self.frame_rate_hz
        )
        self.decoded_frame_count = self.damaged_frame_count = 0
        self.duration_s = 0.0
        # These two are upright, and known from the first frame on.
        self.stored_size, self.display_aspect_ratio = (0, 0), Fraction(1)
        self._output_size = (0, 0)
        self._has_square_pixels, self._quarter_turns = square_pixels, 0
        self._reformatter = VideoReformatter()
        self._last_av_frame: Any = None
        self._video_end_s = self._container_end_s = 0.0

    def close(self) -> None:
        self._container.close()

    def read_embedded_time(self) -> datetime | None:
        """Return the start time. This consumes a packet, so use another reader for the frames."""
        with self.path.open("rb") as file:
            header, packet = file.read(HEADER_BYTES), b""
        with suppress(av.FFmpegError, StopIteration):
            packet = bytes(next(self._container.demux(self._stream)))
        # PyAV 19 joins a repeated tag's values with ";". Keep the last, as older versions do.
        tags = {**self._stream.metadata, **self._container.metadata}
        tags = {tag.lower(): text.split(";")[-1] for tag, text in tags.items()}
        return find_video_time(tags, header, packet)

    def __iter__(self) -> Iterator[Frame]:
        """Yield each decodable frame. A truncated video raises InputError after the last one."""
        time_s, previous_pts_s, period_s = 0.0, None, 1 / self.frame_rate_hz
        tick_s = float(self._stream.time_base)
        max_gap_s = min(max(self.declared_frame_count * period_s, 1), _MAX_FRAME_GAP_S)
        try:
            for pts, read_image in self._decode_frames():
                # A raw stream has no timestamps, and those of a spliced or damaged one may jump.
                pts_s = (previous_pts_s or 0) + period_s if pts is None else pts * tick_s
                if previous_pts_s is None:
                    time_s = self.damaged_frame_count * period_s
                else:
                    gap_s = pts_s - previous_pts_s
                    time_s += gap_s if 0 < gap_s <= max_gap_s else period_s
                previous_pts_s = pts_s
                _require_duration(self.path, time_s)
                index = self.decoded_frame_count + self.damaged_frame_count
                self.decoded_frame_count += 1
                self.duration_s = time_s + period_s
                yield Frame(index, round(time_s, 6), read_image)
            is_truncated = self._is_truncated()
        finally:
            self.close()
        if not self.decoded_frame_count:
            raise InputError(f"{self.path}: no frame could be decoded")
        if is_truncated or self.damaged_frame_count > self.decoded_frame_count:
            frame_count = self.decoded_frame_count + self.damaged_frame_count
            raise InputError(
                f"{self.path}: truncated or damaged; {self.decoded_frame_count}"
                f" of {max(self.declared_frame_count, frame_count)} frames could be read"
            )

    def _select_stream(self) -> Any:
        streams = [stream for stream in self._container.streams.video if stream.codec_context]
        if not streams:
            raise UnknownFormatError(f"{self.path}: contains no video that can be decoded")
        stream = max(streams, key=lambda stream: stream.codec_context.width)  # not a preview
        if stream.codec_context.width * stream.codec_context.height > MAX_FRAME_PIXELS:
            raise InputError(f"{self.path}: its frames are larger than the limit of 8K")
        if self._demuxer in _TIMED_DEMUXERS:
            _require_duration(self.path, self._get_declared_duration_s(stream))
        return stream

    def _get_declared_duration_s(self, stream: Any) -> float:
        # For a truncated AVI, FFmpeg scales `duration` down to the file's size.
        ticks = stream.frames if self._demuxer == "avi" else stream.duration
        if ticks and ticks > 0:
            return float(ticks * stream.time_base)
        return float((self._container.duration or 0) / av.time_base)

    def _decode_frames(self) -> Iterator[tuple[int | None, Callable[[], Image]]]:
        """Yield each frame's timestamp, and a function that returns its pixels."""
        is_mjpeg = self._decoder.name == "mjpeg"
        for packet in self._demux_packets():
            if is_mjpeg and self._last_av_frame and _is_whole_jpeg(packet):
                # Motion JPEG frames are independent, so those that nobody reads are not decoded.
                yield packet.pts, partial(self._decode_deferred_packet, packet)
                continue
            for av_frame in self._decode_packet(packet):
                # These two store only decoding times, from which FFmpeg guesses unordered pts.
                pts = av_frame.dts if self._demuxer in ("asf", "avi") else av_frame.pts
                yield pts, partial(self._convert_frame, av_frame)

    def _demux_packets(self) -> Iterator[Any]:
        """Yield the video packets, then None to flush the decoder. Record where the data ends."""
        # After a demuxer error, _is_truncated decides whether anything is missing.
        with suppress(av.FFmpegError, IndexError):
            for packet in self._container.demux():
                if not packet.size:
                    continue
                ticks = (packet.dts if packet.pts is None else packet.pts) or 0
                end_s = (ticks + (packet.duration or 0)) * float(packet.time_base or 0)
                damaged_count = self.damaged_frame_count
                if is_video := packet.stream.index == self._stream.index:
                    yield packet
                if damaged_count == self.damaged_frame_count:
                    self._container_end_s = max(self._container_end_s, end_s)
                    self._video_end_s = max(self._video_end_s, end_s * is_video)
        yield None

    def _decode_packet(self, packet: Any) -> list[Any]:
        try:
            av_frames: list[Any] = self._decoder.decode(packet)
        except av.FFmpegError:
            self.damaged_frame_count += packet is not None
            return []
        for av_frame in av_frames:
            if self._last_av_frame is None:
                self._initialise_geometry(av_frame)
            self._last_av_frame = av_frame
        return av_frames

    def _decode_deferred_packet(self, packet: Any) -> Image:
        """The frame was already yielded, so an undecodable one repeats the last decoded image."""
        if not self._decode_packet(packet):
            self.decoded_frame_count -= 1
        return self._convert_frame(self._last_av_frame)

    def _initialise_geometry(self, av_frame: Any) -> None:
        width, height = av_frame.width, av_frame.height
        if width * height > MAX_FRAME_PIXELS:
            raise InputError(f"{self.path}: its frames are larger than the limit of 8K")
        if hasattr(av_frame, "rotation"):
            rotation_deg = av_frame.rotation
        else:
            rotation_deg = getattr(self._stream, "side_data", {}).get("DISPLAYMATRIX", 0)
        self._quarter_turns = round(rotation_deg / 90) % 4
        ratio = self._stream.sample_aspect_ratio
        display_width = Fraction(width)
        if ratio and 1 / 4 <= float(ratio) <= 4:
            display_width *= Fraction(ratio.numerator, ratio.denominator)
        self.display_aspect_ratio = display_width / height
        self._output_size = round(display_width) if self._has_square_pixels else width, height
        self.stored_size = width, height
        if self._quarter_turns % 2:
            self.stored_size, self.display_aspect_ratio = (height, width), height / display_width

    def _convert_frame(self, av_frame: Any) -> Image:
        """Every image gets the first frame's size, even if the stream's size changes."""
        width, height = self._output_size
        options: dict[str, Any] = {"threads": 1} if _AV_VERSION >= 17 else {}
        image = self._reformatter.reformat(av_frame, width, height, "bgr24", **options).to_ndarray()
        return np.ascontiguousarray(np.rot90(image, self._quarter_turns))

    def _is_truncated(self) -> bool:
        if self._demuxer not in _TIMED_DEMUXERS:
            return False
        if self._demuxer in ("avi", "mov"):
            missing_s = self._get_declared_duration_s(self._stream) - self._video_end_s
            return missing_s * self.frame_rate_hz > _END_TOLERANCE_FRAMES
        missing_s = (self._container.duration or 0) / av.time_base - self._container_end_s
        return missing_s > _END_TOLERANCE_S


def _open_container(path: Path) -> Any:
    options = {"protocol_whitelist": "file", "format_whitelist": f"{_DEMUXERS},yuv4mpegpipe"}
    # Older PyAV raises on tags that are not UTF-8; 19 removed the argument.
    arguments: dict[str, Any] = {"metadata_errors": "replace"} if _AV_VERSION < 19 else {}
    try:
        # An absolute path, so that a colon in the name is not parsed as a protocol.
        return av.open(str(path.absolute()), container_options=options, **arguments)
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise InputError(f"{path}: {error.strerror}") from error
        if path.suffix.lower() in IMAGE_SUFFIXES:
            raise UnknownFormatError(f"{path}: is an image, not a video") from error
        raise UnknownFormatError(f"{path}: {_OPEN_MESSAGE}") from error


def _require_duration(path: Path, duration_s: float) -> None:
    if duration_s > MAX_DURATION_S:
        raise InputError(f"{path}: longer than the limit of {MAX_DURATION_S // 3600} hours")


def _is_whole_jpeg(packet: Any) -> bool:
    data = memoryview(packet or b"")
    return bytes(data[:2]) == b"\xff\xd8" and b"\xff\xd9" in bytes(data[-64:])
