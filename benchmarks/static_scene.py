"""CPU time per raw 640x360 frame of a real, empty scene, compared with `motion` and MOG2.

Frames arrive at the camera's rate: a tight loop would keep the CPU caches unrealistically warm.
"""

import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import psutil

from apetrap.arrays import Image
from apetrap.faces.detector import Detector
from apetrap.identity.embedder import Embedder
from apetrap.imaging import resize_image
from apetrap.pipeline.frame_processor import FrameProcessor
from apetrap.settings import Settings
from apetrap.sources.camera import IDLE_FRAME_RATE_HZ
from apetrap.sources.frame import Frame
from apetrap.sources.video import VideoReader
from apetrap.trap.daemon import Daemon
from apetrap.trap.gpio import GpioInputs
from benchmarks import DATA
from synthetic.pi import FakeBoard
from synthetic.replay import LOW_RES_SIZE, MAIN_SIZE, ReplayCamera

WIDTH, HEIGHT, RATE_HZ, WARM_UP_FRAME_COUNT, FRAME_COUNT = 640, 360, 30, 90, 360


def measure_frame_ms(process: Callable[[int, Image], object], images: Sequence[Image]) -> float:
    start_s = 0.0
    for index, image in enumerate(islice(cycle(images), WARM_UP_FRAME_COUNT + FRAME_COUNT)):
        start_s = time.process_time() if index == WARM_UP_FRAME_COUNT else start_s
        process(index, image)
        time.sleep(1 / RATE_HZ)
    return 1000 * (time.process_time() - start_s) / FRAME_COUNT


def measure_apetrap_ms(images: Sequence[Image], timestamp_rate_hz: float) -> float:
    process_frame = FrameProcessor(Detector(), Embedder(), Settings()).process_frame
    return measure_frame_ms(
        lambda index, image: process_frame(Frame(index, index / timestamp_rate_hz, image.view)),
        images,
    )


def measure_daemon_ms(images: Sequence[Image]) -> float:
    """Include the sensors and the status file, on a virtual clock at the idle frame rate."""
    planes = [
        cv2.cvtColor(resize_image(image, *LOW_RES_SIZE), cv2.COLOR_BGR2YUV_I420) for image in images
    ]
    cpu_times_s: list[float] = []

    def on_request(_: float) -> None:
        if len(cpu_times_s) == WARM_UP_FRAME_COUNT:
            daemon._models.result()
            daemon._face_worker.buffer.wait_until_idle(60)
        time.sleep(1 / RATE_HZ)
        cpu_times_s.append(time.process_time())
        if len(cpu_times_s) > WARM_UP_FRAME_COUNT + FRAME_COUNT:
            daemon.request_stop("done")

    def make_array(_: float, name: str) -> Image:
        index = len(cpu_times_s) % len(images)
        return planes[index].copy() if name == "lores" else resize_image(images[index], *MAIN_SIZE)

    with TemporaryDirectory(dir="/dev/shm") as directory:
        board, settings = FakeBoard(Path(directory)), Settings()
        ReplayCamera(board, make_array, on_request).install_module()
        daemon = Daemon(Path(directory, "card"), settings, board, GpioInputs(settings.power, board))
        daemon.run_until_stopped(lambda: None)
    return 1000 * (cpu_times_s[-1] - cpu_times_s[-1 - FRAME_COUNT]) / FRAME_COUNT


def measure_motion_ms(images: Sequence[Image]) -> float:
    with TemporaryDirectory() as directory:
        video_path, config_path = Path(directory, "scene.y4m"), Path(directory, "motion.conf")
        frames = [cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420).tobytes() for image in images]
        header = f"YUV4MPEG2 W{WIDTH} H{HEIGHT} F{RATE_HZ}:1 Ip C420\n".encode()
        video_path.write_bytes(b"FRAME\n".join([header, *islice(cycle(frames), 2 * FRAME_COUNT)]))
        config_path.write_text(
            f"netcam_url file://{video_path}\nwidth {WIDTH}\nheight {HEIGHT}\nframerate {RATE_HZ}\n"
            f"netcam_params capture_rate={RATE_HZ}\ntarget_dir {directory}\n"
            "movie_output off\npicture_output off\nwebcontrol_port 0\nstream_port 0\n"
        )
        with psutil.Popen(["motion", "-n", "-c", config_path], stderr=subprocess.DEVNULL) as daemon:
            readings = []
            for frame_count in (2 * WARM_UP_FRAME_COUNT, FRAME_COUNT):
                time.sleep(frame_count / RATE_HZ)
                readings.append((sum(daemon.cpu_times()[:2]), daemon.io_counters().read_chars))
            daemon.kill()
    (start_cpu_s, start_bytes), (end_cpu_s, end_bytes) = readings
    return float(1000 * (end_cpu_s - start_cpu_s) * len(frames[0]) / (end_bytes - start_bytes))


def benchmark_static_scene() -> None:
    video = VideoReader(DATA / "clips/no_apes/rocks.mp4")
    images = [cv2.resize(frame.image, (WIDTH, HEIGHT)) for frame in video]
    images += images[::-1]
    subtractor = cv2.createBackgroundSubtractorMOG2()
    print(f"static scene, per frame at {RATE_HZ} Hz: {measure_apetrap_ms(images, RATE_HZ):.2f} ms")
    idle_ms = measure_apetrap_ms(images, IDLE_FRAME_RATE_HZ)
    print(f"  at the trap's idle rate, with no frame skipped: {idle_ms:.2f} ms")
    print(f"  the whole daemon, on the camera's 320x180 stream: {measure_daemon_ms(images):.2f} ms")
    if shutil.which("motion"):
        print(f"  motion: {measure_motion_ms(images):.2f} ms")
    else:
        print("  motion is not installed")
    print(f"  MOG2: {measure_frame_ms(lambda _, image: subtractor.apply(image), images):.2f} ms")
