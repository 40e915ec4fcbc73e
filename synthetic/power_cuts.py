"""Emulated power cuts. Requires root and loop devices.

The writer is killed and its ext4 image is copied while mounted, so the page cache is lost.
"""

import os
import random
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from apetrap.errors import InputError
from apetrap.storage.card import Card
from synthetic.cards import create_synthetic_track


@contextmanager
def mount_image(image_path: Path, size_mb: int | None = None) -> Iterator[Path]:
    """With `size_mb`, create a new file system first."""
    if size_mb:
        image_path.unlink(missing_ok=True)
        command = ["mkfs.ext4", "-q", "-m0", str(image_path), f"{size_mb}M"]
        subprocess.run(command, check=True, capture_output=True)
    mount_point = image_path.with_suffix(".mounted")
    mount_point.mkdir(exist_ok=True)
    subprocess.run(["mount", "-o", "loop", image_path, mount_point], check=True)
    try:
        yield mount_point
    finally:
        subprocess.run(["umount", mount_point], check=True)


def count_failed_trials(trial_count: int, cut_power: bool, fsync: bool = True) -> int:
    """A trial fails if a track that was reported as stored is missing, or any is corrupt."""
    rng, failure_count = random.Random(0), 0
    with TemporaryDirectory() as directory:
        image_path, copy_path = Path(directory, "card.img"), Path(directory, "copy.img")
        for _ in range(trial_count):
            with mount_image(image_path, 32) as mount_point:
                pid, read_descriptor = _start_writer(mount_point / "card", fsync)
                with os.fdopen(read_descriptor) as pipe:
                    stored_ids = {pipe.readline().strip()}
                    time.sleep(rng.uniform(0, 0.03))
                    os.kill(pid, signal.SIGKILL)
                    if cut_power:  # immediately, before the kernel's writeback
                        subprocess.run(["cp", "--sparse=always", image_path, copy_path], check=True)
                    os.waitpid(pid, 0)
                    stored_ids |= set(pipe.read().split())
                if not cut_power:
                    failure_count += not _is_card_intact(mount_point / "card", stored_ids)
            if cut_power:
                with mount_image(copy_path) as mount_point:
                    failure_count += not _is_card_intact(mount_point / "card", stored_ids)
    return failure_count


def _start_writer(card_directory: Path, fsync: bool) -> tuple[int, int]:
    read_descriptor, write_descriptor = os.pipe()
    if pid := os.fork():
        os.close(write_descriptor)
        return pid, read_descriptor
    try:
        if not fsync:
            os.fsync = lambda _: None  # type: ignore[assignment]
        card = Card.open_or_create(card_directory)
        for index in count():
            track = create_synthetic_track(index, source_id=f"source{index // 3}")
            card.store_track(track)
            os.write(write_descriptor, f"{track.record.id}\n".encode())
    finally:
        os._exit(0)


def _is_card_intact(card_directory: Path, expected_ids: set[str]) -> bool:
    errors: list[Exception] = []
    try:
        ids = {record.id for record in Card(card_directory).read_track_records(errors.append)}
    except InputError:
        return False
    return expected_ids <= ids and not errors
