"""Verify track files and import them, with one pack and one transaction per batch."""

import hashlib
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple

from apetrap.console import track_progress
from apetrap.errors import ErrorHandler
from apetrap.storage.record import TrackRecord
from apetrap.storage.tracks import VerifiedTrack, verify_track
from apetrap_camp.errors import report_errors
from apetrap_camp.project import media, tracks
from apetrap_camp.project.database import Project
from apetrap_camp.project.recordings import extend_track
from apetrap_camp.project.results import Result, add_card_results
from apetrap_camp.project.timeline import assign_track_deployments

FILES_PER_PACK = 200
_FILES_PER_READ = 100
type _InsertCallback = Callable[[list[int]], None]


class TrackFileSource(NamedTuple):
    path: Path
    read_bytes: Callable[[], bytes]
    get_recording_id: Callable[[TrackRecord], int]


@dataclass
class ImportCounts:
    new: int = 0
    known: int = 0


class _TrackFile(NamedTuple):
    source: TrackFileSource
    digest: bytes
    data: bytes
    track: VerifiedTrack


def import_tracks(
    project: Project,
    sources: Sequence[TrackFileSource],
    on_error: ErrorHandler,
    on_inserted: _InsertCallback = lambda _: None,
) -> ImportCounts:
    """`on_inserted` receives each batch's track ids, inside its transaction."""
    counts = ImportCounts()

    def write_pack(batch: Sequence[_TrackFile]) -> tuple[media.Pack, list[_TrackFile]]:
        files = list({file.digest: file for file in batch}.values())
        return media.write_pack(project, {file.digest: file.data for file in files}), files

    def commit_files(pack: media.Pack, files: Sequence[_TrackFile]) -> None:
        try:
            with project.transaction():
                new_count = _insert_files(project, pack, files, on_inserted)
        except sqlite3.OperationalError:
            raise  # a full disk or a locked database, which no single file causes
        except Exception:
            if len(files) == 1:
                with report_errors(files[0].source.path, on_error):
                    raise
            else:
                for file in files:
                    commit_files(pack, [file])
        else:
            counts.new += new_count
            counts.known += len(files) - new_count

    # A pack is written while the next batch is verified, and is durable before its rows commit.
    with ThreadPoolExecutor(1) as writer:
        new_files = _verify_new_files(project, sources, counts, on_error)
        batches = batched(new_files, FILES_PER_PACK, strict=False)
        for pack, files in writer.map(write_pack, batches, buffersize=1):
            commit_files(pack, files)
    return counts


def _verify_new_files(
    project: Project,
    sources: Sequence[TrackFileSource],
    counts: ImportCounts,
    on_error: ErrorHandler,
) -> Iterator[_TrackFile]:
    stored_digests = media.read_digests(project)
    with track_progress("tracks", len(sources)) as progress, ThreadPoolExecutor(1) as reader:
        batches = batched(sources, _FILES_PER_READ, strict=False)
        contents = reader.map(lambda batch: list(map(_read_file, batch)), batches, buffersize=1)
        for source, content in zip(sources, chain.from_iterable(contents), strict=True):
            progress.update(1)
            with report_errors(source.path, on_error):
                if isinstance(content, Exception):
                    raise content
                digest, data = content
                # The stored copy is verified too, so that a repeated sync repairs it.
                if digest in stored_digests and media.has_intact_file(project, digest, data):
                    counts.known += 1
                else:
                    yield _TrackFile(source, digest, data, verify_track(source.path, data))


def _read_file(source: TrackFileSource) -> tuple[bytes, bytes] | Exception:
    """Return the SHA-256 digest and the data, or the exception for the main thread to report."""
    try:
        data = source.read_bytes()
    except Exception as error:
        return error
    return hashlib.sha256(data).digest(), data


def _insert_files(
    project: Project, pack: media.Pack, files: Sequence[_TrackFile], on_inserted: _InsertCallback
) -> int:
    """Return the number of new tracks."""
    results, new_count = [], 0
    for source, digest, _, track in files:
        record = track.record
        if not (track_id := tracks.find_track_id(project, record.id)):
            track_id = tracks.add_track(project, record, source.get_recording_id(record))
            new_count += 1
        else:
            extend_track(project, track_id, record)
        media.add_file(project, track_id, pack, digest, track)
        prediction = record.individual, record.confidence, record.candidates
        results.append(Result(track_id, record.bundle_id, *prediction))
    add_card_results(project, results)
    track_ids = [result.track_id for result in results]
    assign_track_deployments(project, track_ids)
    on_inserted(track_ids)
    return new_count
