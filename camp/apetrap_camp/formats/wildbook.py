"""Wildbook bulk imports: one encounter per individual and event, in batches."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import compress
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from apetrap.storage.output import stage_directory
from apetrap_camp.census.events import Event
from apetrap_camp.census.survey import Survey
from apetrap_camp.formats.export import ExportOptions
from apetrap_camp.formats.images import ImageCopier
from apetrap_camp.formats.positions import ROUNDING_NOTE, PublicPositions, get_public_positions
from apetrap_camp.formats.workbook import write_workbook
from apetrap_camp.project.detections import Detection

MAX_BATCH_IMAGES = 200
_MAX_ENCOUNTER_IMAGES = 3
_ENCOUNTER_FIELDS = (
    "mediaAsset0 mediaAsset1 mediaAsset2 genus specificEpithet year month day hour minutes"
    " locationID verbatimLocality decimalLatitude decimalLongitude occurrenceRemarks sex state"
    " otherCatalogNumbers"
)
_COLUMNS = (
    *(f"Encounter.{field}" for field in _ENCOUNTER_FIELDS.split()),
    *("MarkedIndividual.individualID", "Sighting.sightingID"),
)


class _Encounter(NamedTuple):
    event_id: str
    tracks: list[Detection]
    shown_tracks: list[Detection]


def write_export(survey: Survey, directory: Path, options: ExportOptions) -> list[Detection]:
    encounters = [row for event in survey.deployed_events for row in _split_by_animal(event)]
    public = get_public_positions(survey.effort, options.exact_coordinates)
    copier = ImageCopier(survey.project, options.shows_whole_frames)
    with stage_directory(directory, "wildbook export") as staging:
        for number, batch in enumerate(_split_into_batches(encounters), 1):
            (image_directory := staging / f"batch-{number:03d}/photos").mkdir(parents=True)
            rows = []
            for encounter in batch:
                names = [copier.add_image(row, image_directory) for row in encounter.shown_tracks]
                padding = [None] * (_MAX_ENCOUNTER_IMAGES - len(names))
                rows.append((*names, *padding, *_build_cells(encounter, public, options)))
            # Wildbook rejects an empty column. The required locationID is "" rather than None.
            is_used = [cells.count(None) < len(cells) for cells in zip(*rows, strict=True)]
            write_workbook(
                image_directory.with_name("encounters.xlsx"),
                list(compress(_COLUMNS, is_used)),
                (compress(row, is_used) for row in rows),
            )
        copier.copy_images()
    return [track for encounter in encounters for track in encounter.tracks]


def _split_by_animal(event: Event) -> Iterator[_Encounter]:
    """Wildbook matches by image, so an animal without an image of its own face is left out."""
    animals = defaultdict(list)
    for track in event.tracks:
        if track.has_face:
            animals[track.individual or track.row_id].append(track)
    for tracks in animals.values():
        # An approved encounter shows only reviewed tracks.
        shown = [track for track in tracks if track.is_reviewed] or tracks
        shown = sorted(shown, key=attrgetter("confidence"), reverse=True)
        yield _Encounter(event.id, tracks, shown[:_MAX_ENCOUNTER_IMAGES])


def _split_into_batches(encounters: Iterable[_Encounter]) -> list[list[_Encounter]]:
    batches: list[list[_Encounter]] = []
    free_count = 0
    for encounter in encounters:
        if len(encounter.shown_tracks) > free_count:
            batches.append([])
            free_count = MAX_BATCH_IMAGES
        batches[-1].append(encounter)
        free_count -= len(encounter.shown_tracks)
    return batches


def _build_cells(
    encounter: _Encounter, public: PublicPositions, options: ExportOptions
) -> tuple[object, ...]:
    """Return the cells that follow the images' names, in the order of _COLUMNS."""
    track, time = encounter.tracks[0], encounter.tracks[0].start
    return (
        *options.species.split()[:2],
        *(time.year, time.month, time.day, time.hour, time.minute),
        *(options.location_id, track.place, *public.positions_deg[track.place or ""]),
        public.uncertainty_m and f"{ROUNDING_NOTE} The uncertainty is {public.uncertainty_m} m.",
        track.sex,
        "approved" if encounter.shown_tracks[0].is_reviewed else "unapproved",
        *(track.id, track.individual, encounter.event_id),
    )
