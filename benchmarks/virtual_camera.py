"""The part of virtual_camera.sh that runs in its chroot.

The virtual camera has no sensor, no DMA heap and only NV12, so those are mocked. This
checks the life cycle: configure, start, capture both streams, release, stop, and open again.
"""

import mmap
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

_MOCKED = "kms pykms av av.video av.video.frame simplejpeg piexif pidng pidng.camdefs pidng.core"
sys.modules.update({name: MagicMock() for name in _MOCKED.split()})

import cv2  # noqa: E402
import libcamera  # noqa: E402
import picamera2  # noqa: E402

from apetrap.trap.board import Board  # noqa: E402
from apetrap.trap.start import run_trap  # noqa: E402
from apetrap.trap.status import read_status  # noqa: E402


def allocate_buffers(self: Any, configuration: Any, _: object) -> None:
    for stream in configuration:
        self.frame_buffers[stream.stream] = buffers = []
        for _ in range(stream.buffer_count):
            descriptor, planes = os.memfd_create("frame"), []
            os.ftruncate(descriptor, stream.frame_size)
            luma_bytes = stream.frame_size * 2 // 3
            for offset, length in ((0, luma_bytes), (luma_bytes, luma_bytes // 2)):
                planes.append(plane := libcamera.FrameBuffer.Plane())
                plane.fd, plane.offset, plane.length = descriptor, offset, length
            buffers.append(buffer := libcamera.FrameBuffer(planes))
            self.mapped_buffers[buffer] = mmap.mmap(descriptor, stream.frame_size)
            self.mapped_buffers_used[buffer.planes[0].fd] = False
            self.libcamera_fds.append(buffer.planes[0].fd)


def make_pi_array(request: Any, name: str) -> Any:
    width, height = request.config[name]["size"]
    nv12 = request.make_buffer(name).reshape(height * 3 // 2, width)
    image = cv2.cvtColor(nv12, cv2.COLOR_YUV2BGR_NV12)
    std_by_stream[name] = float(image.std())
    return image if name == "main" else cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)


std_by_stream: dict[str, float] = {}
dma = picamera2.allocators.dmaallocator
dma.DmaHeap, dma.fcntl = MagicMock(), MagicMock(ioctl=lambda *_: 0)
dma.DmaAllocator.allocate = allocate_buffers
picamera2.Picamera2._get_raw_modes = lambda _: [{"format": "NV12", "size": (640, 360)}]
picamera2.CompletedRequest.make_array = make_pi_array
# The virtual camera leaves each buffer's status unset, so picamera2 would discard most frames.
libcamera.FrameBuffer.metadata = MagicMock(status=libcamera.FrameMetadata.Status.Success)

(settings_path := Path("/tmp/settings.toml")).write_text("camera.size = [640, 360]")
for _ in range(2):
    std_by_stream.clear()
    threading.Timer(5, os.kill, (os.getpid(), signal.SIGTERM)).start()
    run_trap(Path("/tmp/card"), None, settings_path, None, keep_unknown=True)
    status = read_status(Board())
    assert status
    print(f"{status.frame_count} frames, then {status.state}; faults: {status.faults}")
    assert status.frame_count > 20
    assert (status.state, status.faults) == ("stopped", {})
    assert min(std_by_stream["main"], std_by_stream["lores"]) > 10, (
        "the test pattern was not captured"
    )
