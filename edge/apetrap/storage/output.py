"""Write a user-named output, replacing only apetrap's own unedited output of the same kind.

A hidden manifest beside an output file, or inside an output directory, records the kind and a
fingerprint of each file. An output is built in a staging directory and then renamed into position.
"""

import glob
import hashlib
import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

import msgspec

from apetrap.errors import InputError
from apetrap.storage import atomic

logger = logging.getLogger(__name__)

_MANIFEST_NAME = ".apetrap-output"
_LEGACY_MANIFEST_NAME = ".apetrap-export"  # written by 0.3.0: top-level names, no fingerprints
_SIGNATURE_BYTES = 4096
_HTML_SIGNATURE = rb'<!doctype html>\n<html lang="en">\n.*\n  body \{ font: 15px/1\.5 system-ui'
# These recognise an output that has no manifest: one from 0.3.0, or one that was copied.
_SIGNATURES = {
    "annotated clip": rb"....ftypisom",  # its name has the content hash of its source
    "bundle": rb'PK.{28}manifest\.json\{"format":\{"kind":"apetrap bundle"',
    "census report": _HTML_SIGNATURE,
    "contact sheet": rb"\xff\xd8\xff\xe0..JFIF",
    "csv export": rb"id,individual,status,machine_individual,",
    "evaluation report": _HTML_SIGNATURE,
    "MOT file": rb"(\d+,\d+,(-?\d+\.\d\d,){4}1,-1,-1,-1\n)+[^\n]*\Z",
    "network": rb"\x08.\x12.(onnx\.quantize|pytorch)",
    "rotation table": rb"view,rx,ry,rz[,\n]",
    "timelapse export": rb'\{"info": \{"format_version": "[\d.]+", "detector": "apetrap ',
    "tuned settings file": rb"modules = \[[^\n]*\nname = [^\n]*\n\n\[motion\]\n",
}


class _Manifest(msgspec.Struct):
    kind: str
    fingerprints: dict[str, str]
    """For a directory, by relative path. For a file, "new" and "old": a kill may leave either."""


class _Contents(NamedTuple):
    owned_paths: list[str]
    foreign_names: set[str]
    """The top-level entries that are, or contain, a file that the manifest does not list."""


def check_output_file(path: Path | None, kind: str, *input_paths: Path | None) -> None:
    """Raise InputError if `stage_file` would refuse `path`. Call it before a long computation."""
    if path is None or not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{path}: is a directory or a device, but the {kind} is a file")
    if any(other and other.exists() and path.samefile(other) for other in input_paths):
        raise InputError(f"{path}: is also an input, and would be overwritten")
    _is_backup_required(path, kind)


@contextmanager
def stage_file(path: Path, kind: str, *input_paths: Path | None) -> Iterator[Path]:
    """Yield a temporary path with the name of `path`. Once written, that file replaces `path`."""
    check_output_file(path, kind, *input_paths)
    target = path.resolve()
    with _create_staging_directory(target.parent, target.name) as staging:
        yield (staged := staging / path.name)
        fingerprints = {"new": _compute_digest(staged)}
        if target.exists():
            old_digest = _compute_digest(target)
            if _is_backup_required(path, kind) and old_digest != fingerprints["new"]:
                shutil.copyfile(target, backup := _find_backup_path(target))
                atomic.sync_file(backup)
            fingerprints["old"] = old_digest
        atomic.sync_file(staged)
        _write_manifest(_get_manifest_path(target), kind, fingerprints)
        staged.replace(target)
        atomic.sync_directory(target.parent)


@contextmanager
def stage_directory(directory: Path, kind: str) -> Iterator[Path]:
    """Yield an empty directory, whose files then replace the earlier output's in `directory`.

    Other files in `directory`, at any depth, are kept.
    """
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory}: is a file, but the {kind} is a directory")
    target = directory.resolve()
    manifest = _read_manifest(directory / _MANIFEST_NAME) or _Manifest(kind, {})
    is_swappable = not (
        _classify_files(directory, kind, manifest).foreign_names
        or os.path.ismount(target)
        or Path.cwd().is_relative_to(target)
        or (target.exists() and not os.access(target.parent, os.W_OK))
    )
    with _create_staging_directory(target.parent if is_swappable else target, target.name) as root:
        (staged := root / "new").mkdir()
        (trash := root / "old").mkdir()
        yield staged
        new = {name: _compute_fingerprint(file) for name, file in _walk_files(staged)}
        _write_manifest(staged / _MANIFEST_NAME, kind, new)
        if not trash.exists():
            raise InputError(f"{directory}: another command is writing this output")
        old = _classify_files(directory, kind, manifest)
        if not target.exists():
            staged.rename(target)
        elif old.foreign_names or not (is_swappable and atomic.exchange_paths(staged, target)):
            # Every old file is removed before a new one is added, so the two are never mixed.
            _back_up_legacy_output(target)
            for name in new.keys() - old.owned_paths:
                if (path := directory / name).exists():
                    raise _create_refusal(path, "already exists, and apetrap did not write it")
            _remove_owned_files(directory, old, trash)
            (staged / _MANIFEST_NAME).replace(directory / _MANIFEST_NAME)
            _move_entries(staged, directory)
        atomic.sync_directory(target.parent if is_swappable else target)


@contextmanager
def _create_staging_directory(parent: Path, name: str) -> Iterator[Path]:
    for stale_directory in parent.glob(f".{glob.escape(name)}.{'?' * 8}.staging"):
        shutil.rmtree(stale_directory, ignore_errors=True)
    atomic.create_directory(parent)
    staging = parent / f".{name}.{os.urandom(4).hex()}.staging"
    try:
        staging.mkdir()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(parent / name)) from error
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _is_backup_required(path: Path, kind: str) -> bool:
    """Raise InputError if the existing `path` may not be replaced even after a backup."""
    if path.stat().st_size == 0:
        return False
    manifest = _read_manifest(_get_manifest_path(path.resolve()))
    if manifest and manifest.kind == kind:
        if _compute_digest(path) in manifest.fingerprints.values():
            return False
        raise _create_refusal(path, "was changed after apetrap wrote it")
    if manifest is None and kind in _SIGNATURES:
        with path.open("rb") as file:
            if re.match(_SIGNATURES[kind], file.read(_SIGNATURE_BYTES), re.DOTALL):
                return True
    raise _create_refusal(path, f"already exists, and is not an earlier {kind} from apetrap")


def _classify_files(directory: Path, kind: str, manifest: _Manifest) -> _Contents:
    if not directory.exists():
        return _Contents([], set())
    top_names = set(map(_get_top_name, manifest.fingerprints))
    names = {path.name for path in directory.iterdir() if not path.name.endswith(".staging")}
    contents = _Contents([], names - top_names - {_MANIFEST_NAME})
    for name, file in _walk_files(directory, top_names):
        if name not in manifest.fingerprints:
            contents.foreign_names.add(_get_top_name(name))
        elif manifest.kind != kind:
            raise _create_refusal(directory, f"contains an earlier {manifest.kind}")
        # A power cut may leave an empty file, because the files are not flushed one by one.
        elif file.stat().st_size and _compute_fingerprint(file) != manifest.fingerprints[name]:
            raise _create_refusal(directory / name, "was changed after apetrap wrote it")
        else:
            contents.owned_paths.append(name)
    return contents


def _remove_owned_files(directory: Path, contents: _Contents, trash: Path) -> None:
    for name in contents.owned_paths:
        if _get_top_name(name) in contents.foreign_names:
            (directory / name).unlink()
    for name in set(map(_get_top_name, contents.owned_paths)) - contents.foreign_names:
        (directory / name).rename(trash / name)


def _get_top_name(relative_path: str) -> str:
    return relative_path.partition("/")[0]


def _move_entries(source: Path, target: Path) -> None:
    for path in list(source.iterdir()):
        if (target / path.name).is_dir():
            _move_entries(path, target / path.name)
        else:
            path.rename(target / path.name)


def _back_up_legacy_output(directory: Path) -> None:
    if (manifest_path := directory / _LEGACY_MANIFEST_NAME).is_file():
        names = manifest_path.read_text("utf-8", "replace").splitlines()
        (backup := _find_backup_path(directory)).mkdir()
        for path in [*(path for path in directory.iterdir() if path.name in names), manifest_path]:
            shutil.move(path, backup)


def _find_backup_path(path: Path) -> Path:
    names = (f"{path.stem}.before-{number}{path.suffix}" for number in count(1))
    backup = next(other for other in map(path.with_name, names) if not other.exists())
    logger.warning(f"{path}: may have been edited, so its earlier content is kept as {backup.name}")
    return backup


def _walk_files(
    directory: Path | str, top_names: set[str] | None = None, prefix: str = ""
) -> Iterator[tuple[str, "os.DirEntry[str]"]]:
    """Yield each file with its relative path. `top_names` restricts the first level."""
    for entry in list(os.scandir(directory)):
        if top_names is not None and entry.name not in top_names:
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _walk_files(entry.path, None, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name, entry


def _compute_fingerprint(file: "os.DirEntry[str]") -> str:
    """Use only a JPEG's size: an edit re-encodes it, and an export may have 100,000 of them."""
    is_jpeg = file.name.endswith(".jpg")
    return str(file.stat().st_size) if is_jpeg else _compute_digest(Path(file.path))


def _compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _get_manifest_path(path: Path) -> Path:
    return path.with_name(f".{path.name}{_MANIFEST_NAME}")


def _read_manifest(path: Path) -> _Manifest | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Manifest)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def _write_manifest(path: Path, kind: str, fingerprints: dict[str, str]) -> None:
    atomic.write_atomically(path, msgspec.json.encode(_Manifest(kind, fingerprints)))


def _create_refusal(path: Path, cause: str) -> InputError:
    return InputError(f"{path}: {cause}; rename or delete it, or choose another output path")
