"""Write trail-camera cards without running a model."""

from datetime import datetime

from msgspec.structs import replace

from apetrap.storage.card import Card
from apetrap.storage.record import RecordingTime, SourceRecord
from synthetic.cards import create_synthetic_track


def add_clip(directory, path, time, trap="north", reset_id=None, **fields):
    """Add a clip with one track. `time` is the camera's, in ISO 8601."""
    card, source_id = Card.open_or_create(directory), path.replace("/", "-").replace(".", "-")
    track = create_synthetic_track(0, "Fredy", source_id)
    card.store_track(replace(track, record=replace(track.record, source=path)))
    record = SourceRecord(
        source=path,
        recipe="",
        failure=None,
        duration_s=10,
        track_ids=[track.record.id],
        drops=[],
        recorded=RecordingTime(datetime.fromisoformat(time), "metadata", reset_id),
        trap=trap,
    )
    card.write_source_record(source_id, replace(record, **fields))
    return directory
