"""What a reviewer adds: notes on tracks, and individuals or party sizes in events."""

from collections.abc import Sequence
from sqlite3 import Row

from apetrap.errors import InputError
from apetrap_camp.project import individuals
from apetrap_camp.project.actions import add_action
from apetrap_camp.project.database import IN_ARRAY, Project, encode_array

MAX_NOTE_LENGTH, MAX_PARTY_SIZE = 2000, 500


def validate_note(text: str) -> str:
    """Return `text` with normalised line breaks."""
    if len(note := "\n".join(text.strip().splitlines())) > MAX_NOTE_LENGTH:
        raise InputError(f"a note has at most {MAX_NOTE_LENGTH:,} characters, not {len(note):,}")
    return note


def get_track_note(project: Project, track_id: int) -> str:
    query = "SELECT text FROM current_track_notes WHERE track = ?"
    return project.fetch_scalar(query, [track_id]) or ""


def set_track_note(project: Project, track_id: int, text: str) -> None:
    if (note := validate_note(text)) != get_track_note(project, track_id):
        summary = f"{'Wrote a' if note else 'Removed the'} note on track {track_id}"
        action_id = add_action(project, "annotation", summary)
        project.insert_row("track_notes", track=track_id, action=action_id, text=note)


def add_to_event(
    project: Project, track_id: int, individual_id: int | None, party_size_text: str
) -> None:
    """Add an individual, a party size or both to the event of `track_id`."""
    party_size, descriptions = None, []
    if individual_id:
        descriptions.append(individuals.get_current_name(project, individual_id))
    if text := party_size_text.strip():
        if text not in map(str, range(1, MAX_PARTY_SIZE + 1)):
            raise InputError(f"'{text}' is not a party size from 1 to {MAX_PARTY_SIZE}")
        party_size = int(text)
        descriptions.append(f"a party size of {party_size}")
    if not descriptions:
        raise InputError("enter a name, a party size or both")
    summary = f"Added {' and '.join(descriptions)} to the event of track {track_id}"
    action_id = add_action(project, "annotation", summary)
    values = {"track": track_id, "individual": individual_id, "party_size": party_size}
    project.insert_row("event_additions", action=action_id, **values)
    individuals.recompute_fields(project)


def list_additions(project: Project, track_ids: Sequence[int]) -> list[Row]:
    return project.fetch_all(
        "SELECT current_additions.*, name FROM current_additions"
        f" LEFT JOIN individuals ON id = individual WHERE track {IN_ARRAY} ORDER BY action",
        [encode_array(track_ids)],
    )


def list_individual_additions(project: Project, root_id: int) -> list[Row]:
    return project.fetch_all(
        "SELECT track, time_s, utc_offset_s FROM current_additions JOIN tracks ON id = track"
        " WHERE current_additions.individual = ? ORDER BY time_s DESC",
        [root_id],
    )
