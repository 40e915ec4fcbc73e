"""Decide which trap each file belongs to: one camera is one trap."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, count
from pathlib import Path, PureWindowsPath

from apetrap.console import format_count
from apetrap.files import format_path
from apetrap.pipeline.batch.inventory import CardIndex, InputFile
from apetrap.sources.exif import SERIAL_SEPARATOR

logger = logging.getLogger(__name__)

# Directories that a camera creates on its card. Outside DCIM, 101NORTH could be a user's name.
_CAMERA_DIRECTORIES = re.compile(
    r"(^|/)(DCIM(/(\d{3}\w*|photos?|videos?|movies?))?|(PRIVATE/)?(AVCHD/)?BDMV/STREAM"
    r"|MP_ROOT/\d{3}\w{5}|\d{3}(EK113|MEDIA|RECNX|_BTCF|MFCAM|CUDDY|STLTH|SYCAM|DSCIM))$",
    re.IGNORECASE,
)


@dataclass
class _Trap:
    cameras: set[str] = field(default_factory=set)
    card_names: set[tuple[str, ...]] = field(default_factory=set)

    def add_file(self, path: str, camera: str | None) -> None:
        self.cameras.update(filter(None, [camera]))
        self.card_names.add(_get_card_name(path))

    def accepts_files(self, files: Sequence[InputFile], is_other_card: bool) -> bool:
        cameras = {file.camera for file in files if file.camera}
        if cameras and self.cameras:
            if cameras.isdisjoint(self.cameras):
                return False
            if any(SERIAL_SEPARATOR in camera for camera in cameras):
                return True
        # Without a serial number, nothing shows that another card came from the same camera.
        return not is_other_card and not any(
            _get_card_name(file.record.path) in self.card_names
            for file in files
            if not file.record.source_id
        )


def assign_traps(
    files: Sequence[InputFile], index: CardIndex, new_name: str | None, default_name: str | None
) -> None:
    """`new_name` applies to every file; `default_name` only to files that have no trap yet."""
    traps: dict[str | None, _Trap] = defaultdict(_Trap)
    for record in index.files.values():
        traps[record.trap].add_file(record.path, index.sources[record.source_id or ""].camera)
    names_by_directory: dict[Path, str] = {}
    for directory, group in _group_by_camera(files):
        known = {file: index.sources[key].trap for file in group if (key := file.record.source_id)}
        name = new_name or default_name or _select_name(directory, group, index, traps)
        names_by_directory.setdefault(directory, name)
        for file in group:
            file.update_record(trap=new_name or known.get(file, name))
            traps[file.record.trap].add_file(file.record.path, file.camera)
        if not new_name:
            _log_kept_names(directory, known, index)
    for file in files:
        if not file.is_usable:
            names = filter(None, map(names_by_directory.get, file.path.parents))
            trap = new_name or default_name or next(names, None)
            if trap is None and file.record.status != "skipped":
                trap = _get_directory_name(get_camera_directory(file.path.parent))
            file.update_record(trap=trap)


@cache
def get_camera_directory(directory: Path) -> Path:
    """Remove the trailing part that the camera created, such as DCIM/100EK113."""
    match = _CAMERA_DIRECTORIES.search(directory.as_posix())
    return directory.parents[match[2].count("/")] if match else directory


def _group_by_camera(files: Iterable[InputFile]) -> Iterator[tuple[Path, list[InputFile]]]:
    """Videos state no camera, so each goes with the photo before it, or else the first one."""
    by_directory = defaultdict(list)
    for file in files:
        if file.is_usable:
            by_directory[get_camera_directory(file.path.parent)].append(file)
    for directory, members in by_directory.items():
        by_camera = defaultdict(list)
        camera = next((file.camera for file in members if file.camera), None)
        for file in members:
            by_camera[camera := file.camera or camera].append(file)
        # The largest group comes first, so that a stray phone photo does not take the plain name.
        for group in sorted(by_camera.values(), key=len, reverse=True):
            yield directory, group


def _select_name(
    directory: Path, files: Sequence[InputFile], index: CardIndex, traps: dict[str | None, _Trap]
) -> str:
    known = [index.files[file.record.id] for file in files if file.record.id in index.files]
    # A stray copy of another camera's file must not decide the trap of a whole directory.
    if 2 * len(known) < len(files):
        paths = {file.record.path for file in files}
        known = [record for record in known if record.path in paths]
    known_names = {record.trap for record in known if record.trap}
    base_name = _get_directory_name(directory)
    names = chain(known_names if len(known_names) == 1 else (), [base_name])
    is_other_card = (
        not known and os.path.ismount(directory) and _has_missing_files(base_name, index)
    )
    name = next(
        name
        for name in chain(names, (f"{base_name} ({number})" for number in count(2)))
        if name not in traps or traps[name].accepts_files(files, is_other_card)
    )
    if name != base_name and name not in traps and not all(f.record.source_id for f in files):
        logger.warning(
            f"{directory}: these files seem to be from another camera than trap '{base_name}',"
            f" so their trap is '{name}'; to change that, repeat the run with --trap NAME"
        )
    return name


def _has_missing_files(trap: str, index: CardIndex) -> bool:
    return any(file.trap == trap and not Path(file.path).exists() for file in index.files.values())


def _log_kept_names(directory: Path, traps: dict[InputFile, str | None], index: CardIndex) -> None:
    directory_name = _get_directory_name(directory)
    moved = [
        trap
        for file, trap in traps.items()
        if trap not in (None, directory_name)
        and index.files.get(file.record.id, file.record).path != file.record.path
    ]
    if moved:
        logger.info(
            f"{directory}: {format_count(len(moved), 'file')} kept the trap '{moved[0]}' from an"
            " earlier run; to rename it, add --trap NAME"
        )


def _get_directory_name(directory: Path) -> str:
    parts = [part for part in directory.parts if part not in (directory.anchor, "..")]
    if not parts:
        resolved = get_camera_directory(directory.resolve())
        parts = [resolved.name or resolved.drive.strip(":") or "camera"]
    return format_path(Path(*parts)).replace(os.sep, "/")


def _get_card_name(path: str) -> tuple[str, ...]:
    """Return the directory's and the file's name, which are unique on one camera card."""
    return PureWindowsPath(path).parts[-2:]  # accepts both path separators
