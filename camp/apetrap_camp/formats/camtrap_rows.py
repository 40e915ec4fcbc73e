"""The rows of Camtrap DP's media and observations tables."""

import mimetypes
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from apetrap import __version__
from apetrap_camp.census.ages import get_age_class
from apetrap_camp.census.events import Event
from apetrap_camp.census.survey import Survey
from apetrap_camp.project.detections import Detection
from apetrap_camp.project.source_files import SourceFile

_BOX_COLUMNS = ("bboxX", "bboxY", "bboxWidth", "bboxHeight")
_BY_MACHINE = {"classificationMethod": "machine", "classifiedBy": f"apetrap {__version__}"}
_LIFE_STAGES: dict[str | None, str] = {
    "adult": "adult",
    "adolescent": "subadult",
    "juvenile": "juvenile",
    "infant": "juvenile",
}
type Fields = dict[str, Any]


def build_track_media(survey: Survey, track: Detection, path: str) -> Fields:
    return _build_media(track.id, survey.get_effort(track).id, track.start.isoformat(), path)


def build_blank_media(survey: Survey, file: SourceFile, path: str) -> Fields:
    observation = build_blank_observation(survey, file)
    ids = observation["mediaID"], observation["deploymentID"]
    top_level = "video" if file.kind == "video" else "image"
    media_type = mimetypes.guess_file_type(path)[0] or ""
    return _build_media(*ids, observation["eventStart"], path) | {
        "fileMediatype": media_type if media_type.startswith(top_level) else f"{top_level}/*",
        "mediaComments": "The original file is not included in the package.",
    }


def build_blank_observation(survey: Survey, file: SourceFile) -> Fields:
    start, end = (time and time.isoformat() for time in map(file.get_time, (0, file.duration_s)))
    return _BY_MACHINE | {
        "observationID": (media_id := f"blank-{file.content_id}"),
        "deploymentID": survey.effort.deployments[file.deployment_id or 0].id,
        "mediaID": media_id,
        "eventStart": start,
        "eventEnd": end,
        "observationLevel": "media",
        "observationType": "blank",
        "observationComments": "No ape was found. Other animals were not looked for.",
    }


def build_observations(survey: Survey, event: Event, species: str) -> Iterator[Fields]:
    common = {
        "deploymentID": survey.get_effort(event.tracks[0]).id,
        "eventID": event.id,
        "observationType": "animal",
        "scientificName": species,
        "count": 1,
    }
    for track in event.tracks:
        if not track.has_image:
            continue
        yield {
            **common,
            **_build_classification(survey, [track]),
            **dict(zip(_BOX_COLUMNS, msgspec.json.decode(track.image_box_json), strict=True)),
            "deploymentID": survey.get_effort(track).id,
            "observationID": track.id,
            "mediaID": track.id,
            "eventStart": track.start.isoformat(),
            "eventEnd": track.end.isoformat(),
            "observationLevel": "media",
        }
    common |= {
        "eventStart": event.tracks[0].start.isoformat(),
        "eventEnd": max(event.tracks, key=lambda track: track.end_time_s).end.isoformat(),
        "observationLevel": "event",
    }
    tracks_by_name = event.by_individual
    for number, tracks in enumerate(tracks_by_name.values(), 1):
        classification = _build_classification(survey, tracks)
        yield common | classification | {"observationID": f"{event.id}-{number}"}
    # This row makes the event's counts sum to min_party_size.
    if unnamed_count := event.min_party_size - len(tracks_by_name):
        method = "human" if event.counted_party_size else "machine"
        common |= {"count": unnamed_count, "classificationMethod": method}
        yield common | {"observationID": f"{event.id}-unnamed"}


def _build_classification(survey: Survey, tracks: Sequence[Detection]) -> Fields:
    fields = {"individualID": (name := tracks[0].individual), "sex": tracks[0].sex}
    if name and (birth_year := survey.individuals[name]["birth_year"]):
        fields["lifeStage"] = _LIFE_STAGES.get(get_age_class(birth_year, tracks[0].start.year))
    if any(track.is_reviewed for track in tracks):
        return fields | {"classificationMethod": "human"}
    probability = max(track.confidence for track in tracks) if tracks[0].individual else None
    return fields | _BY_MACHINE | {"classificationProbability": probability}


def _build_media(media_id: str, deployment_id: str, timestamp: str, path: str) -> Fields:
    return {
        "mediaID": media_id,
        "deploymentID": deployment_id,
        "captureMethod": "activityDetection",
        "timestamp": timestamp,
        "filePath": path,
        "filePublic": "false",
        "fileMediatype": "image/jpeg",
    }
