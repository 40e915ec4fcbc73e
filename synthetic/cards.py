"""Cards and tracks of realistic size, created without running a model."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from apetrap.identity.embedder import Embedder
from apetrap.imaging import encode_jpeg_within, resize_image
from apetrap.sources.images import read_image
from apetrap.storage.card import Card
from apetrap.storage.record import (
    Candidate,
    CropRecord,
    DropRecord,
    StoredTrack,
    Timestamp,
    TrackRecord,
)
from apetrap.storage.uptime import TrapState, UptimeEntry, append_entries
from apetrap_export.demo import render

DEFAULT_WALL_START_S = 1_803_859_200  # 2027-03-01 00:00 UTC


class Visit(NamedTuple):
    start_s: float
    """Since boot."""
    name: str | None
    confidence: float = 0.9
    embedding_seed: int = 0
    party_size: int = 1


class Boot(NamedTuple):
    trap: str
    id: str
    run: int = 1
    wall_start_s: float = DEFAULT_WALL_START_S
    trusted: bool = True

    def get_timestamp(self, time_s: float) -> Timestamp:
        return Timestamp(self.id, time_s, self.wall_start_s + time_s, self.trusted)


def create_synthetic_card(
    directory: Path,
    boot: Boot,
    visits: Iterable[Visit],
    state_changes: Sequence[tuple[float, TrapState]] = ((0, "watching"), (3 * 86400, "stopped")),
    unknown_drop_count: int = 0,
) -> Path:
    card = Card.open_or_create(directory)
    for visit in visits:
        card.store_track(create_visit_track(boot, visit))
    entries = [
        UptimeEntry(boot.get_timestamp(time_s), state, boot.trap) for time_s, state in state_changes
    ]
    drops = [(boot.get_timestamp(1), DropRecord(1, 2, 5, "unknown"))] * unknown_drop_count
    entries[0] = replace(entries[0], drops=drops)
    append_entries(directory, f"{boot.run:06d}-{boot.id[:8]}", entries)
    return directory


def create_synthetic_track(
    index: int, individual: str | None = "Taï", source_id: str = "synthetic"
) -> StoredTrack:
    """The images are random bytes, not decodable JPEG."""
    rng, box = np.random.default_rng(index), (index, 2, 30, 40)
    record = TrackRecord(
        id=f"{source_id}-{index}",
        source="synthetic",
        source_id=source_id,
        start_s=index,
        end_s=index + 0.5,
        frames=5,
        individual=individual,
        confidence=0.9,
        candidates=[],
        frame_size=(640, 360),
        trajectory=[(index, box)],
        body=[],
        crops=[CropRecord(index, box, None, 0.5)] * 10,
        bundle_id=None,
        embedder_id="none",
        release="0",
    )
    crops = [rng.bytes(5000) for _ in range(10)]
    return StoredTrack(record, crops, rng.bytes(16_000), rng.random((3, 256)))


def create_visit_track(boot: Boot, visit: Visit) -> StoredTrack:
    crop_jpeg, context_jpeg = _encode_images(visit.embedding_seed % 4)
    trajectory = [(visit.start_s + step / 5, (200, 100, 90, 90)) for step in range(26)]
    names = dict.fromkeys([visit.name or "Fredy", "Fredy", "Victor", "Sumatra"])
    record = replace(
        create_synthetic_track(0, visit.name, boot.id).record,
        id=f"{boot.id}-{visit.start_s:g}-{visit.embedding_seed}",
        source=boot.trap,
        start_s=visit.start_s,
        end_s=visit.start_s + 5,
        confidence=visit.confidence,
        candidates=[
            Candidate(name, visit.confidence / 20**rank) for rank, name in enumerate(names)
        ],
        trajectory=trajectory,
        body=trajectory,
        started=boot.get_timestamp(visit.start_s),
        run=boot.run,
        context_box=trajectory[0][1],
        party_size=visit.party_size,
        embedder_id=_get_embedder_id(),
    )
    embedding = np.random.default_rng(visit.embedding_seed).standard_normal(256) / 16
    return StoredTrack(record, [crop_jpeg] * 10, context_jpeg, np.tile(embedding, (3, 1)))


@cache
def _get_embedder_id() -> str:
    return Embedder().id


@cache
def _encode_images(face_index: int) -> tuple[bytes, bytes]:
    face = read_image(sorted(render.FACES_DIRECTORY.glob("*-clip.jpg"))[face_index])
    context = resize_image(render.render_foliage(render.FRAME_SIZE, 0), 400, 225)
    return encode_jpeg_within(face, 5_600), encode_jpeg_within(context, 16_000)
