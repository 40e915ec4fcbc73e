"""The checks of `apetrap doctor`. Each returns a description, or raises the cause of failure."""

import platform
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np

from apetrap import __version__
from apetrap.arrays import Image
from apetrap.drawing import GREEN, RED, draw_box
from apetrap.errors import InputError, attribute_errors_to, format_error
from apetrap.faces.detector import Detector
from apetrap.faces.sample import FaceSample
from apetrap.identity.bundle import read_bundle
from apetrap.identity.embedder import Embedder
from apetrap.imaging import decode_jpeg, encode_jpeg
from apetrap.inference import WEIGHTS_DIRECTORY
from apetrap.parallel import get_cpu_count
from apetrap.settings import Settings, read_settings
from apetrap.sources.camera import Camera, CameraError
from apetrap.sources.images import read_image
from apetrap.storage.atomic import write_atomically
from apetrap.storage.quota import require_volume
from apetrap.tracking.blobs import get_region_box
from apetrap.tracking.supervisor import load_modules
from apetrap.trap.board import Board
from apetrap.trap.daemon import EXPOSURE_SETTLING_S
from apetrap.trap.paths import BUNDLE_PATH
from apetrap.trap.performance import (
    BOARD_POWERS,
    StageTimings,
    estimate_daily_wh,
    estimate_shortest_visit_s,
    measure_stages,
)
from apetrap.trap.status import IMAGE_FILE, IMAGE_REQUEST_FILE, is_daemon_running, read_status

REFERENCE_IMAGE_PATH = WEIGHTS_DIRECTORY / "known-face.jpg"
REFERENCE_EMBEDDING_PATH = WEIGHTS_DIRECTORY / "known-face.npy"
_MIN_SIMILARITY = 0.9
_IMAGE_TIMEOUT_S = 20.0
_TRACK_MB = 0.1


def check_settings(path: Path | None) -> tuple[Settings, tuple[str, bool, str]]:
    """Return the settings, or the defaults if they are invalid, and the check's result."""
    try:
        settings = read_settings(path)
        load_modules(settings.modules)
    except (InputError, OSError) as error:
        detail = f"{format_error(error)}; the other checks use the defaults"
        return Settings(), ("settings", False, detail)
    return settings, ("settings", True, str(path or "the defaults"))


def run_checks(
    board: Board,
    settings: Settings,
    card_directory: Path,
    bundle_path: Path | None,
    image_path: Path,
) -> Iterator[tuple[str, bool, str]]:
    """Yield each check's name, whether it passed, and its description."""
    get_timings = cache(lambda: measure_stages(settings, read_image(REFERENCE_IMAGE_PATH)))
    checks: dict[str, Callable[[], str]] = {
        "camera": lambda: _check_camera(board, settings, image_path),
        "networks": _check_models,
        "bundle": lambda: _check_bundle(bundle_path, settings),
        "clock": lambda: _check_clock(board, settings),
        "card": lambda: _check_card(card_directory, settings),
        "service": lambda: _check_service(board, settings),
        "board": lambda: _describe_board(board),
        "speed": lambda: f"on one core: {get_timings().format_stages()}",
        "visits": lambda: _describe_shortest_visit(board, settings, get_timings()),
        "energy": lambda: _describe_energy(board, settings, get_timings()),
    }
    for name, run_check in checks.items():
        try:
            with attribute_errors_to(name):
                detail = run_check()
        except (InputError, OSError, ModuleNotFoundError) as error:
            yield name, False, format_error(error)
        else:
            yield name, True, detail


def capture_image(board: Board, settings: Settings) -> Image:
    """Request the image from the daemon if it is running, because it holds the camera."""
    if not is_daemon_running(board, read_status(board)):
        with closing(Camera(settings.camera)) as camera, closing(camera.capture_frames()) as frames:
            return next(frame.image for frame in frames if frame.time_s >= EXPOSURE_SETTLING_S)
    request_path = board.runtime_directory / IMAGE_REQUEST_FILE
    request_path.touch()
    deadline_s = time.monotonic() + _IMAGE_TIMEOUT_S
    while request_path.exists():
        if time.monotonic() > deadline_s:
            request_path.unlink(missing_ok=True)
            raise CameraError(
                f"camera: no image from the service in {_IMAGE_TIMEOUT_S:g} s; see `apetrap status`"
            )
        time.sleep(0.1)
    return decode_jpeg((board.runtime_directory / IMAGE_FILE).read_bytes())


def draw_regions(image: Image, settings: Settings) -> Image:
    image = image.copy()
    for regions, colour, caption in (
        (settings.motion.regions, GREEN, "watched"),
        (settings.motion.masks, RED, "masked"),
    ):
        for region in regions:
            draw_box(image, get_region_box(region, image.shape).add_margin(-2), colour, caption)
    return image


def _check_camera(board: Board, settings: Settings, image_path: Path) -> str:
    image = capture_image(board, settings)
    image_path.write_bytes(encode_jpeg(draw_regions(image, settings), 85))
    if image.std() < 3:
        raise InputError(f"{image_path}: the image is blank; is the lens covered?")
    return f"look at {image_path}"


def _check_models() -> str:
    """Compare the reference image's embedding with the one computed on a laptop."""
    detector, embedder, image = Detector(), Embedder(), read_image(REFERENCE_IMAGE_PATH)
    detections = detector.detect_crops(image)
    if len(detections) != 1:
        raise InputError(f"{REFERENCE_IMAGE_PATH}: {len(detections)} faces detected, expected 1")
    ((_, crop),) = detections
    embedding = embedder.embed([FaceSample.from_crop(crop)])[0]
    if (similarity := float(embedding @ np.load(REFERENCE_EMBEDDING_PATH))) < _MIN_SIMILARITY:
        raise InputError(
            f"similarity to the reference embedding is {similarity:.2f}, below {_MIN_SIMILARITY}"
        )
    return f"correct output (similarity {similarity:.3f} to the reference)"


def _check_bundle(path: Path | None, settings: Settings) -> str:
    if path or BUNDLE_PATH.exists():
        return f"{len(read_bundle(path or BUNDLE_PATH).individuals)} individuals"
    if settings.card.keep_unknown:
        return "none; unknown faces are kept, as for a first survey"
    raise InputError(f"{BUNDLE_PATH}: does not exist, so no individual would be identified")


def _check_clock(board: Board, settings: Settings) -> str:
    now = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(board.get_wall_s()))
    if not (board.rtc_directory or settings.power.alarm == "witty-pi-4"):
        raise InputError("no battery-backed clock: the time would be wrong after a power cut")
    if not board.is_clock_trusted:
        raise InputError(f"it reads {now}, but has not been set; use `apetrap board set-clock`")
    return f"{now}; compare it with your watch"


def _check_card(directory: Path, settings: Settings) -> str:
    require_volume(directory, settings.card)
    # Creating the card's directory here would give it the wrong owner.
    existing = next(path for path in (directory, *directory.absolute().parents) if path.is_dir())
    write_atomically(existing / ".doctor", b"write test")
    (existing / ".doctor").unlink()
    reserve_mb = settings.card.reserve_mb
    available_mb = shutil.disk_usage(existing).free / 1e6 - reserve_mb
    if available_mb <= 0:
        raise InputError(f"{directory}: less than reserve_mb = {reserve_mb:.0f} MB is free")
    return f"writable, with space for {available_mb / _TRACK_MB:,.0f} tracks or more"


def _check_service(board: Board, settings: Settings) -> str:
    status, temperature_c = read_status(board), board.temperature_c
    if status and status.faults:
        raise InputError("; ".join(status.faults.values()))
    if board.is_under_voltage:
        raise InputError("the voltage is low; check the battery and its cable")
    if temperature_c and temperature_c > (hot_c := settings.power.hot_c):
        raise InputError(f"{temperature_c:.0f} C is above hot_c = {hot_c:g}; shade the box")
    if not is_daemon_running(board, status):
        raise InputError("the trap is not running; `sudo systemctl start apetrap`")
    return "running" + (f", at {temperature_c:.0f} C" if temperature_c else "")


def _read_model(board: Board) -> str:
    path = board.root / "proc/device-tree/model"
    return path.read_text().rstrip("\0\n") if path.exists() else "not a Raspberry Pi"


def _describe_board(board: Board) -> str:
    system = f"{platform.platform(terse=True)}, Python {platform.python_version()}"
    return f"{_read_model(board)}; {get_cpu_count()} cores; {system}; apetrap {__version__}"


def _describe_shortest_visit(board: Board, settings: Settings, timings: StageTimings) -> str:
    visit_s = estimate_shortest_visit_s(timings, settings)
    detail = f"the shortest that it can catch is about {visit_s:.1f} s"
    if settings.power.pir_pin is not None:
        status = read_status(board)
        start = f"{status.camera_start_s:.1f} s" if status and status.camera_start_s else "the time"
        detail += f", plus {start} to start the camera after the PIR fires"
    return detail


def _describe_energy(board: Board, settings: Settings, timings: StageTimings) -> str:
    model = _read_model(board)
    power = next((power for power in BOARD_POWERS if power.name in model), BOARD_POWERS[0])
    daily_wh = estimate_daily_wh(timings, settings.power, power)
    return f"about {daily_wh:.0f} Wh a day, from a {power.name}'s published power; not measured"
