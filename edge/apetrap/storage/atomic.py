"""Atomic, durable writes: after a power cut, a file has its old or its new content."""

import ctypes
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

_AT_FDCWD, _RENAME_SWAP = -100, 2


def write_atomically(path: Path, data: bytes) -> None:
    write_all_atomically({path: data})


def write_all_atomically(files: Mapping[Path, bytes]) -> None:
    """Write each file atomically. Issuing all writes before the first fsync is much faster."""
    with replace_atomically(list(files)) as temporary_paths:
        for temporary_path, data in zip(temporary_paths, files.values(), strict=True):
            temporary_path.write_bytes(data)


@contextmanager
def replace_atomically(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield a temporary path for each of `paths`, which replaces it after the block."""
    directories = {path.parent for path in paths}
    for directory in directories:
        create_directory(directory)
    token = os.urandom(4).hex()
    temporary_paths = [path.with_name(f".{path.name}.{token}.partial") for path in paths]
    try:
        yield temporary_paths
        for temporary_path in temporary_paths:
            sync_file(temporary_path)
        for temporary_path, path in zip(temporary_paths, paths, strict=True):
            temporary_path.replace(path)
    except OSError as error:
        for temporary_path in temporary_paths:
            temporary_path.unlink(missing_ok=True)
        names = dict(zip(map(str, temporary_paths), map(str, paths), strict=True))
        name = names.get(error.filename, str(paths[0]))
        raise OSError(error.errno, error.strerror, name) from error
    for directory in directories:
        sync_directory(directory)


def create_directory(directory: Path) -> None:
    if not directory.is_dir():
        create_directory(directory.parent)
        directory.mkdir(exist_ok=True)
        sync_directory(directory.parent)


def sync_file(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def sync_directory(directory: Path) -> None:
    """Make new directory entries durable. On macOS, also every file that was synced before."""
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
            if sys.platform == "darwin":
                import fcntl

                # fsync leaves the data in the drive's cache. Network shares reject F_FULLFSYNC.
                with suppress(OSError):
                    fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        finally:
            os.close(descriptor)


def exchange_paths(first: Path, second: Path) -> bool:
    """Swap two directories in one step. Return False if the file system cannot."""
    paths = os.fsencode(first), os.fsencode(second)
    if sys.platform == "linux":
        status = ctypes.CDLL(None).renameat2(_AT_FDCWD, paths[0], _AT_FDCWD, paths[1], _RENAME_SWAP)
    elif sys.platform == "darwin":
        status = ctypes.CDLL(None).renamex_np(*paths, _RENAME_SWAP)
    else:
        status = -1
    return bool(status == 0)
