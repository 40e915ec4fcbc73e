"""Track files, stored unchanged in ZIP packs so that one fsync covers hundreds of them."""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from sqlite3 import Row
from typing import NamedTuple

from apetrap.boxes import Box
from apetrap.errors import InputError
from apetrap.storage.atomic import replace_atomically
from apetrap.storage.record import StoredTrack
from apetrap.storage.tracks import VerifiedTrack, read_track
from apetrap_camp.project.database import MEDIA_DIRECTORY, Project

FULL_IMAGE_BOX = "[0.0, 0.0, 1.0, 1.0]"


class Pack(NamedTuple):
    name: str
    file_slices: dict[bytes, slice]
    """Each file's byte range, by its SHA-256 digest."""


@lru_cache(maxsize=4096)
def get_pack_path(project: Project, pack_name: str) -> Path:
    return project.directory / MEDIA_DIRECTORY / Path(pack_name).name


def write_pack(project: Project, data_by_digest: Mapping[bytes, bytes]) -> Pack:
    # Named by content, so that repeating an interrupted sync overwrites its orphaned pack.
    pack = Pack(hashlib.sha256(b"".join(data_by_digest)).hexdigest()[:20] + ".zip", {})
    with (
        replace_atomically([get_pack_path(project, pack.name)]) as (path,),
        path.open("wb") as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        for digest, data in data_by_digest.items():
            archive.writestr(zipfile.ZipInfo(f"{digest.hex()}.zip"), data)
            pack.file_slices[digest] = slice((end := file.tell()) - len(data), end)
    return pack


def remove_partial_packs(project: Project) -> None:
    for path in project.directory.glob(f"{MEDIA_DIRECTORY}/.*.partial"):
        path.unlink()


def add_file(
    project: Project, track_id: int, pack: Pack, digest: bytes, track: VerifiedTrack
) -> None:
    """Exports show the context image if it has a face box, and otherwise the best crop."""
    file, record = pack.file_slices[digest], track.record
    crop, image, box_json = track.crop_slices[0], track.crop_slices[0], FULL_IMAGE_BOX
    if track.context_slice and record.context_box:
        box = Box(*record.context_box).get_intersection(Box(0, 0, *record.frame_size))
        # Round down, so that the box stays within the image.
        sides_px = zip(box, record.frame_size * 2, strict=True)
        box_json = json.dumps([int(1e4 * box_px / frame_px) / 1e4 for box_px, frame_px in sides_px])
        image = track.context_slice
    columns = {"track": track_id, "sha256": digest, "pack": pack.name, "box": box_json}
    columns |= {"start": file.start, "size": file.stop - file.start}
    for name, part in (("crop", crop), ("picture", image)):
        columns[f"{name}_start"] = file.start + part.start
        columns[f"{name}_size"] = part.stop - part.start
    project.insert_row("files", "REPLACE", **columns)


def list_files(project: Project) -> list[Row]:
    query = "SELECT files.*, recording FROM files JOIN tracks ON tracks.id = track"
    return project.fetch_all(f"{query} ORDER BY files.id")


def read_digests(project: Project) -> set[bytes]:
    return set(project.fetch_column("SELECT sha256 FROM files"))


def read_file(project: Project, file: Row) -> bytes:
    """Read the bytes that a row of `files` refers to, and verify their digest."""
    if hashlib.sha256(data := _read_range(project, file)).digest() != file["sha256"]:
        path = get_pack_path(project, file["pack"])
        raise InputError(f"{path}: track {file['track']} is damaged; sync its card again")
    return data


def has_intact_file(project: Project, digest: bytes, data: bytes) -> bool:
    """Compare the stored copy with `data`, which is faster than hashing it."""
    file = project.fetch_one("SELECT * FROM files WHERE sha256 = ?", [digest])
    try:
        return file is not None and _read_range(project, file) == data
    except OSError:
        return False


def _read_range(project: Project, file: Row) -> bytes:
    with get_pack_path(project, file["pack"]).open("rb") as pack:
        pack.seek(file["start"])
        return pack.read(file["size"])


def read_stored_track(project: Project, track_id: int) -> StoredTrack:
    file = project.fetch_one("SELECT * FROM files WHERE track = ? ORDER BY size DESC", [track_id])
    if file is None:
        raise InputError(f"{project.directory}: has no track {track_id}")
    return read_track(get_pack_path(project, file["pack"]), read_file(project, file))
