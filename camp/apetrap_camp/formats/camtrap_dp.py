"""A Camtrap DP 1.0.2 package, with media-level and event-level observations."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from apetrap import __version__
from apetrap.storage.output import stage_directory
from apetrap_camp.census.effort import DeploymentEffort
from apetrap_camp.census.privacy import get_public_name
from apetrap_camp.census.sessions import compute_daily_hours
from apetrap_camp.census.spans import sum_hours
from apetrap_camp.census.survey import Survey
from apetrap_camp.formats import positions
from apetrap_camp.formats.camtrap_rows import (
    Fields,
    build_blank_media,
    build_blank_observation,
    build_observations,
    build_track_media,
)
from apetrap_camp.formats.export import ExportOptions
from apetrap_camp.formats.images import ImageCopier
from apetrap_camp.project.detections import Detection
from apetrap_export.tables import write_table

_SCHEMA_URL = "https://raw.githubusercontent.com/tdwg/camtrap-dp/1.0.2"
# The validator requires every column, used or not, in this order.
_COLUMNS = {
    "deployments": "deploymentID locationID locationName latitude longitude coordinateUncertainty"
    " deploymentStart deploymentEnd setupBy cameraID cameraModel cameraDelay cameraHeight"
    " cameraDepth cameraTilt cameraHeading detectionDistance timestampIssues baitUse featureType"
    " habitat deploymentGroups deploymentTags deploymentComments",
    "media": "mediaID deploymentID captureMethod timestamp filePath filePublic fileName"
    " fileMediatype exifData favorite mediaComments",
    "observations": "observationID deploymentID mediaID eventID eventStart eventEnd"
    " observationLevel observationType cameraSetupType scientificName count lifeStage sex behavior"
    " individualID individualPositionRadius individualPositionAngle individualSpeed bboxX bboxY"
    " bboxWidth bboxHeight classificationMethod classifiedBy classificationTimestamp"
    " classificationProbability observationTags observationComments",
}
_INDIVIDUAL_COLUMNS = ("individualID", "sex", "birthYear", "motherID")
_EFFORT_COLUMNS = ("locationID", "date", "hoursWatched")


def write_export(survey: Survey, directory: Path, options: ExportOptions) -> list[Detection]:
    events, copier = survey.deployed_events, ImageCopier(survey.project, options.shows_whole_frames)
    tracks = [track for event in events for track in event.tracks]
    unreliable_ids = {track.deployment_id for track in tracks if not track.has_sure_time}
    public = positions.get_public_positions(survey.effort, options.exact_coordinates)
    deployments = [
        _build_deployment(effort, deployment_id in unreliable_ids, public)
        for deployment_id, effort in survey.effort.deployments.items()
    ]
    daily_effort = [
        (name, day, round(hours, 3))
        for name, place in survey.effort.places.items()
        for day, hours in compute_daily_hours(place).items()
    ]
    names = {track.individual for track in tracks}
    individuals = [
        (row["name"], row["sex"], row["birth_year"], row["mother_name"])
        for row in survey.individuals.values()
        if row["name"] in names
    ]
    blank_files = {
        path: row for path, row in survey.list_blank_files().items() if row.deployment_id
    }
    with stage_directory(directory, "camtrap-dp export") as staging:
        (media_directory := staging / "media").mkdir()
        media = chain(
            (
                build_track_media(
                    survey, track, f"media/{copier.add_image(track, media_directory)}"
                )
                for track in tracks
                if track.has_image
            ),
            (build_blank_media(survey, file, path) for path, file in blank_files.items()),
        )
        observations = chain(
            (row for event in events for row in build_observations(survey, event, options.species)),
            (build_blank_observation(survey, file) for file in blank_files.values()),
        )
        for name, rows in zip(_COLUMNS, (deployments, media, observations), strict=True):
            columns = _COLUMNS[name].split()
            write_table(staging / f"{name}.csv", columns, (map(row.get, columns) for row in rows))
        copier.copy_images()
        write_table(staging / "individuals.csv", _INDIVIDUAL_COLUMNS, individuals)
        write_table(staging / "effort.csv", _EFFORT_COLUMNS, daily_effort)
        text = json.dumps(_build_descriptor(deployments, options), indent=2, ensure_ascii=False)
        (staging / "datapackage.json").write_text(text, "utf-8", "replace")
    return tracks


def _build_deployment(
    effort: DeploymentEffort, has_time_issues: bool, public: positions.PublicPositions
) -> Fields:
    latitude, longitude = public.positions_deg[effort.deployment.place]
    start, end = (time.isoformat() for time in effort.site_times)
    return {
        "deploymentID": effort.id,
        "locationID": effort.deployment.place,
        "locationName": effort.deployment.place,
        "latitude": latitude,
        "longitude": longitude,
        "coordinateUncertainty": public.uncertainty_m,
        "deploymentStart": start,
        "deploymentEnd": end,
        "cameraID": get_public_name(effort.deployment.trap),
        "timestampIssues": str(has_time_issues).lower(),
        "deploymentTags": f"hoursWatched:{sum_hours(effort.uptime):.2f}",
        "deploymentComments": public.uncertainty_m and positions.ROUNDING_NOTE,
    }


def _build_descriptor(deployments: Sequence[Fields], options: ExportOptions) -> Fields:
    resources = [
        {
            "name": name,
            "path": f"{name}.csv",
            "profile": "tabular-data-resource",
            "format": "csv",
            "mediatype": "text/csv",
            "encoding": "utf-8",
            "schema": f"{_SCHEMA_URL}/{name}-table-schema.json",
        }
        for name in _COLUMNS
    ]
    for name in ("individuals", "effort"):
        resources.append({"name": name, "path": f"{name}.csv", "format": "csv"})
    precision_deg, note = positions.ROUNDING_DEG, positions.ROUNDING_NOTE
    rounding = {"coordinatePrecision": precision_deg, "description": note}
    points = sorted({(row["longitude"], row["latitude"]) for row in deployments})
    return {
        "profile": f"{_SCHEMA_URL}/camtrap-dp-profile.json",
        "title": options.title,
        "created": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "contributors": [{"title": options.contact, "role": "contact"}],
        "sources": [{"title": "apetrap", "version": __version__}],
        "project": {
            "title": options.title,
            "samplingDesign": options.sampling_design,
            "captureMethod": ["activityDetection"],
            "individualAnimals": True,
            "observationLevel": ["media", "event"],
        },
        **({} if options.exact_coordinates else rounding),
        "spatial": {"type": "MultiPoint", "coordinates": points},
        "temporal": {
            "start": min(row["deploymentStart"] for row in deployments)[:10],
            "end": max(row["deploymentEnd"] for row in deployments)[:10],
        },
        "taxonomic": [{"scientificName": options.species}],
        "resources": resources,
    }
