"""Video containers, metadata and damage."""

import shutil
import struct
from datetime import datetime
from fractions import Fraction

import av
import numpy as np
import pytest

from apetrap.errors import InputError, raise_error
from apetrap.sources.video import VideoReader
from apetrap.storage.card import Card
from apetrap.storage.record import RecordingTime
from files_support import list_files, run_files
from support import list_individuals, list_tracks, run_cli, write_video


@pytest.fixture(scope="module")
def images(fredy_clip):
    return [frame.image for frame in VideoReader(fredy_clip)]


@pytest.fixture(scope="module")
def noise_images():
    return list(np.random.default_rng(0).integers(255, size=(60, 64, 96, 3), dtype=np.uint8))


def remux_video(input_path, output_path, offset_s=0, tags=None, options=None):
    with av.open(input_path) as source, av.open(output_path, "w", options=options) as output:
        output.metadata.update(tags or {})
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                offset = round(offset_s / packet.time_base)
                packet.pts += offset
                packet.dts += offset
                packet.stream = stream
                output.mux(packet)
    return output_path


def test_run_finds_each_container_in_nested_directories(images, bundle, tmp_path):
    directory = tmp_path / "Taï [2027]"
    (directory / "DCIM/100").mkdir(parents=True)
    codecs = {"a.MP4": "libx264", "b.AVI": "mjpeg", "c.MoV": "mpeg4", "d: e.h264": "libx264"}
    for name, codec in codecs.items():
        write_video(directory / "DCIM/100" / name, images, codec=codec)
    for name in ("Thumbs.db", "._a.MP4", "DCIM/.DS_Store", "notes.txt"):
        (directory / name).write_bytes(b"ignored")
    run_cli("run", directory, "--bundle", bundle, "--card", tmp_path / "card")
    tracks = list_tracks(tmp_path / "card")
    assert [track["individual"] for track in tracks] == ["Fredy"] * 4
    assert all(track["start_s"] == 0 and 1.0 < track["end_s"] < 1.5 for track in tracks)


def test_run_applies_rotation_metadata(images, bundle, tmp_path):
    clip = write_video(tmp_path / "phone.mov", [np.rot90(image) for image in images], rotation=-90)
    assert next(iter(VideoReader(clip))).image.shape == images[0].shape
    run_cli("run", clip, "--bundle", bundle, "--card", tmp_path / "card")
    assert list_individuals(tmp_path / "card") == ["Fredy"]


def test_run_reads_recording_time_despite_invalid_utf8_tag(fredy_clip, bundle, tmp_path):
    tags = {"title": "PLACEHOLDER", "creation_time": "2027-03-01T08:00:00Z"}
    clip, card = remux_video(fredy_clip, tmp_path / "clip.mp4", tags=tags), tmp_path / "card"
    prefix, suffix = clip.read_bytes().split(b"PLACEHOLDER")
    clip.write_bytes(prefix + "Taï forêt 1".encode("latin-1") + suffix)
    run_cli("run", clip, "--bundle", bundle, "--card", card)
    assert list_individuals(card) == ["Fredy"]
    (source,) = Card(card).read_source_records()
    assert source.recorded == RecordingTime(datetime(2027, 3, 1, 8), "metadata")


def read_time(path):
    time = VideoReader(path).read_embedded_time()
    return time and time.isoformat()


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, "2027-03-01T08:00:00"),
        ({"com.android.version": "14"}, "2027-03-01T08:00:00+00:00"),
        ({"com.samsung.android.utc_offset": "+0300"}, "2027-03-01T11:00:00+03:00"),
        (
            {"com.apple.quicktime.creationdate": "2027-03-01T03:00:00-0500"},
            "2027-03-01T03:00:00-05:00",
        ),
    ],
)
def test_reader_applies_stated_utc_offset(fredy_clip, tmp_path, tags, expected):
    # This flag writes creation_time both in the movie header and as a metadata key.
    tags, options = (
        {"creation_time": "2027-03-01T08:00:00Z", **tags},
        {"movflags": "use_metadata_tags"},
    )
    clip = remux_video(fredy_clip, tmp_path / "clip.mp4", tags=tags, options=options)
    assert read_time(clip) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-03-14 15:09:26", "2026-03-14T15:09:26"),
        ("2026:03:14 15:09:26", "2026-03-14T15:09:26"),
        ("SAT MAR 14 15:09:26 2026\n", "2026-03-14T15:09:26"),
        ("2026/ 3/14  3:09PM", "2026-03-14T15:09:00"),
        ("2026/ 3/14 12:09AM", "2026-03-14T00:09:00"),
        ("2026/03/14/ 15:09", "2026-03-14T15:09:00"),
        ("0000:00:00 00:00:00", None),
    ],
)
def test_reader_parses_avi_date_chunk(noise_images, tmp_path, text, expected):
    clip = write_video(tmp_path / "a.avi", noise_images[:2], codec="mjpeg")
    data = bytearray(clip.read_bytes())
    start = data.rindex(b"JUNK", 0, data.index(b"movi"))
    chunk = b"IDIT" + struct.pack("<I", 32) + text.encode().ljust(32, b"\0")
    junk_bytes = struct.unpack_from("<I", data, start + 4)[0] - len(chunk)
    data[start : start + 48] = chunk + b"JUNK" + struct.pack("<I", junk_bytes)
    clip.write_bytes(data)
    assert read_time(clip) == expected


@pytest.mark.parametrize(
    ("zone", "digits", "expected"),
    [
        ("02", "15 09 26", "15:09:26+01:00"),
        ("27", "00 00 03 02", "00:00:02-03:30"),  # with H.264's emulation prevention byte
        ("ff", "15 09 26", "15:09:26"),
    ],
)
def test_reader_parses_avchd_date(noise_images, tmp_path, zone, digits, expected):
    raw = write_video(tmp_path / "a.h264", noise_images[:3])
    sei = "00000001 06 05 1f 17ee8c60f84d11d98cd60800200c9a66 4d44504d"
    sei = bytes.fromhex(f"{sei} 02 18 {zone} 202603 19 14 {digits} 80")
    raw.write_bytes(raw.read_bytes().replace(b"\0\0\1\x65", sei + b"\0\0\1\x65", 1))
    assert read_time(raw) == f"2026-03-14T{expected}"


def test_reader_parses_asf_date(noise_images, tmp_path):
    clip = write_video(tmp_path / "a.asf", noise_images[:3], codec="wmv2")
    assert read_time(clip) is None
    tags = {"creation_time": "2026-03-14T15:09:26Z"}
    assert read_time(remux_video(clip, tmp_path / "b.asf", tags=tags)) == "2026-03-14T15:09:26"


@pytest.mark.parametrize("name", ["a.avi", "a.mpg", "a.mts", "a.h264"])
def test_reader_times_reordered_frames_evenly(noise_images, tmp_path, name):
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_stream("libx264", 25, {"bf": "2", "b_strategy": "0"})
        stream.codec_context.width, stream.codec_context.height = 96, 64
        frames = (av.VideoFrame.from_ndarray(noise_images[0], "bgr24") for _ in range(20))
        for frame in (*frames, None):
            container.mux(stream.encode(frame))
    times_s = [frame.time_s for frame in VideoReader(tmp_path / name)]
    assert times_s == pytest.approx(np.arange(20) / 25)


@pytest.mark.parametrize("bad_index", [0, 7, 15])
@pytest.mark.parametrize("keeps_markers", [False, True])
def test_bad_frame_costs_only_that_frame(noise_images, tmp_path, bad_index, keeps_markers):
    clip = write_video(tmp_path / "a.avi", noise_images[:16], codec="mjpeg")
    with av.open(str(clip)) as container:
        packet = bytes(list(container.demux())[bad_index])
    damaged = (
        packet[:2] + bytes(len(packet) - 4) + packet[-2:] if keeps_markers else bytes(len(packet))
    )
    clip.write_bytes(clip.read_bytes().replace(packet, damaged))
    video = VideoReader(clip)
    frames = [(frame.index, frame.time_s, frame.image.shape) for frame in video]
    expected = [(index, index / 20, (64, 96, 3)) for index in range(16) if index != bad_index]
    assert [frame for frame in frames if frame[0] != bad_index] == expected
    assert (video.decoded_frame_count, video.damaged_frame_count) == (15, 1)


@pytest.mark.parametrize("name", ["a.mts", "a.mkv", "a.mp4", "a.avi", "a.asf"])
def test_reader_accepts_audio_that_outlasts_video(noise_images, tmp_path, name):
    with av.open(str(tmp_path / name), "w") as container:
        video, audio = container.add_stream("mpeg4", 20), container.add_stream("mp2", 48000)
        video.codec_context.width, video.codec_context.height = 96, 64
        for image in noise_images[:20]:
            container.mux(video.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 8 * 48000), np.int16), layout="stereo")
        silence.sample_rate, silence.pts = 48000, 0
        container.mux([*video.encode(), *audio.encode(silence), *audio.encode()])
    assert len(list(VideoReader(tmp_path / name))) == 20


def test_run_keeps_shape_and_coordinates_of_non_square_pixels(images, tmp_path):
    with av.open(str(clip := tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("mpeg4", 20)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.bit_rate = 480, 360, 3_000_000
        encoder.sample_aspect_ratio = Fraction(4, 3)
        for image in [*images[:12], None]:
            frame = None if image is None else av.VideoFrame.from_ndarray(image, "bgr24")
            container.mux(stream.encode(frame))
    run_files(clip, "--annotate", card=(card := tmp_path / "card"))
    (record,) = Card(card).read_track_records(raise_error)
    left, _, width, height = record.trajectory[0][1]
    assert record.frame_size == (480, 360)
    assert left + width / 2 == pytest.approx(200 * 3 / 4, abs=8)
    assert width / height == pytest.approx(3 / 4, abs=0.12)
    annotated = VideoReader(*card.glob("annotated/*.mp4"))
    assert (len(list(annotated)), annotated.display_aspect_ratio) == (12, Fraction(16, 9))


def test_run_does_not_follow_a_playlist(fredy_clip, tmp_path):
    shutil.copy(fredy_clip, tmp_path / "clip.mp4")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile clip.mp4\n")
    run_files(tmp_path / "list.mp4", card=tmp_path / "card", exit_code=1)
    assert [file["status"] for file in list_files(tmp_path / "card")] == ["failed"]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_reader_preserves_variable_frame_times(noise_images, tmp_path, name):
    times_s = np.cumsum([0] + [0.04] * 30 + [0.25] * 29)
    clip = write_video(tmp_path / name, noise_images, times_s)
    assert [frame.time_s for frame in VideoReader(clip)] == pytest.approx(times_s, abs=0.002)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.avi", "mjpeg"), ("a.mkv", "libx264")]
)
@pytest.mark.parametrize("is_zero_padded", [False, True])
def test_reader_raises_for_truncated_video(noise_images, tmp_path, name, codec, is_zero_padded):
    options = {"movflags": "faststart"} if name == "a.mp4" else {}
    clip = write_video(tmp_path / name, noise_images, codec=codec, options=options)
    assert len(list(VideoReader(clip))) == 60
    data = clip.read_bytes()
    clip.write_bytes(data[: len(data) // 2].ljust(len(data) if is_zero_padded else 0, b"\0"))
    with pytest.raises(InputError, match="truncated or damaged"):
        list(VideoReader(clip))


def test_reader_accepts_video_trimmed_by_edit_list(noise_images, tmp_path):
    clip = write_video(tmp_path / "a.mp4", noise_images)
    assert len(list(VideoReader(remux_video(clip, tmp_path / "trimmed.mp4", offset_s=-1)))) == 40


def test_run_reports_each_invalid_video_and_continues(images, fredy_clip, bundle, tmp_path):
    directory, card = tmp_path / "clips", tmp_path / "card"
    directory.mkdir()
    (directory / "1-empty.mp4").touch()
    (directory / "2-text.avi").write_text("not a video")
    (directory / "3-no-index.mp4").write_bytes(fredy_clip.read_bytes()[:20_000])
    truncated = write_video(directory / "4-truncated.avi", images, codec="mjpeg")
    truncated.write_bytes(truncated.read_bytes()[: truncated.stat().st_size * 3 // 4])
    shutil.copy(fredy_clip, directory / "5-valid.mp4")
    command = ("run", directory, tmp_path / "missing.mp4", "--bundle", bundle, "--card", card)
    for _ in range(2):  # a failed clip is never cached
        stderr = run_cli(*command, exit_code=1).stderr
        failures = "".join(line for line in stderr.splitlines() if line.startswith("Failed"))
        for name in ("1-empty", "2-text", "3-no-index", "4-truncated", "missing"):
            assert name in failures
        assert "4 failed" in stderr
        assert list_individuals(card) == ["Fredy", "Fredy"]  # includes the truncated clip's track
