"""Size limits on images and video frames."""

import struct
import zlib

import numpy as np

from limits_support import create_1_gb_sparse_file, run_with_memory_limit
from support import write_video


def test_detect_rejects_images_over_pixel_or_byte_limit(tmp_path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 20_000, 20_000, 8, 2, 0, 0, 0)
    data = b"\x89PNG\r\n\x1a\n"
    for chunk in (header, b"IDAT" + zlib.compress(bytes(99)), b"IEND"):
        data += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    (tmp_path / "a.png").write_bytes(data)
    create_1_gb_sparse_file(tmp_path / "b.jpg")
    stderr = run_with_memory_limit("detect", tmp_path)
    assert "a.png: larger than the limit of 210 megapixels" in stderr
    assert "b.jpg: larger than the limit of 700 MB" in stderr


def test_run_rejects_video_over_12_hours(tmp_path):
    images = np.zeros((3, 32, 32, 3), np.uint8)
    clip = write_video(tmp_path / "a.mkv", images, times_s=[0, 1, 13 * 3600])
    stderr = run_with_memory_limit("run", clip, "--keep-unknown", "--card", tmp_path / "card")
    assert "a.mkv: longer than the limit of 12 hours" in stderr


def test_run_rejects_frames_over_8k(tmp_path):
    (clip := tmp_path / "a.avi").write_bytes(b"YUV4MPEG2 W12000 H9000 F25:1 Ip C420\nFRAME\n")
    assert "8K" in run_with_memory_limit("run", clip, "--keep-unknown", "--card", tmp_path / "card")
