"""The container of bundles and tracks: a versioned, uncompressed ZIP. No part is unpickled."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from apetrap.arrays import Floats
from apetrap.errors import InputError
from apetrap.files import require_nonempty_file
from apetrap.storage.atomic import write_atomically

MAX_PART_BYTES = 1_000_000_000
_MANIFEST_PART = "manifest.json"
_T = TypeVar("_T")


class Format(msgspec.Struct, frozen=True):
    kind: str
    version: int

    def require_compatible(self, actual: "Format", path: Path) -> None:
        if actual.kind != self.kind:
            raise InputError(f"{path}: is an {actual.kind}, not an {self.kind}")
        if actual.version > self.version:
            raise InputError(
                f"{path}: {self.kind} format {actual.version} is newer than this apetrap reads"
                f" ({self.version}); upgrade apetrap"
            )


class _Envelope(msgspec.Struct):
    format: Format
    content: msgspec.Raw


def write_archive(
    path: Path, format_: Format, manifest: msgspec.Struct, parts: Mapping[str, bytes]
) -> None:
    envelope = _Envelope(format_, msgspec.Raw(msgspec.json.encode(manifest)))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zip_file:
        for name, data in {_MANIFEST_PART: msgspec.json.encode(envelope), **parts}.items():
            # ZipInfo's default date is constant, so the output is reproducible.
            zip_file.writestr(zipfile.ZipInfo(name), data)
    write_atomically(path, buffer.getvalue())


class Archive:
    """Every read verifies the part's CRC-32."""

    def __init__(self, zip_file: zipfile.ZipFile) -> None:
        self._zip_file = zip_file

    def __contains__(self, name: str) -> bool:
        return name in self._zip_file.namelist()

    def read_manifest(self, type_: type[_T]) -> _T:
        return msgspec.json.decode(self._envelope.content, type=type_)

    def read_part(self, name: str) -> bytes:
        if self._zip_file.getinfo(name).file_size > MAX_PART_BYTES:
            raise ValueError(f"{name} is larger than the limit of 1 GB")
        return self._zip_file.read(name)

    def verify_part(self, name: str) -> None:
        with self._zip_file.open(name) as part:
            while part.read(1 << 20):
                pass

    def read_array(self, name: str) -> Floats:
        return np.asarray(np.load(io.BytesIO(self.read_part(name)), allow_pickle=False))

    def get_checksums(self) -> list[int]:
        return [part.CRC for part in self._zip_file.infolist()]

    def locate_parts(self, data: bytes) -> dict[str, slice]:
        """Return each part's byte range in `data`, the whole file, verified without copying."""
        slices, view = {}, memoryview(data)
        for part in self._zip_file.infolist():
            header = part.FileHeader()
            start = part.header_offset + len(header)
            slices[part.filename] = span = slice(start, start + part.file_size)
            if view[part.header_offset : start] != header or zlib.crc32(view[span]) != part.CRC:
                raise ValueError(f"wrong checksum for {part.filename}")
        return slices

    @cached_property
    def _envelope(self) -> _Envelope:
        return msgspec.json.decode(self.read_part(_MANIFEST_PART), type=_Envelope)


@contextmanager
def open_archive(path: Path, format_: Format, data: bytes | None = None) -> Iterator[Archive]:
    """Open `data`, or else `path`. Any exception in the `with` block becomes an InputError."""
    if data is None:
        require_nonempty_file(path)
    with path.open("rb") if data is None else io.BytesIO(data) as file:
        try:
            if not zipfile.is_zipfile(file):
                raise InputError(f"{path}: not an {format_.kind}, or truncated while it was copied")
            archive = Archive(zipfile.ZipFile(file))
            format_.require_compatible(archive._envelope.format, path)
            yield archive
        except InputError:
            raise
        except Exception as error:  # zipfile raises a different type for each corrupt field
            cause = str(error).strip('"').replace("Bad CRC-32", "wrong checksum")
            raise InputError(f"{path}: damaged {format_.kind} ({cause})") from error


def serialise_array(array: Floats) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()
