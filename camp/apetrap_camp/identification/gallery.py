"""Build a bundle from labelled photos and the tracks that reviewers confirmed."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from sqlite3 import Row
from typing import Any

from apetrap.errors import ErrorHandler, InputError
from apetrap.faces.sample import select_best_samples
from apetrap.identity.bundle import GalleryFace
from apetrap.parallel import map_in_threads
from apetrap.pipeline.serialisation import deserialise_track
from apetrap_camp.identification.bundle_import import import_bundle
from apetrap_camp.project import aliases, catalogue, gallery, individuals, media, tracks
from apetrap_camp.project.database import DATABASE_FILE, Project, open_project
from apetrap_camp.project.names import get_name_key
from apetrap_export.datasets.faces import ExtractionResult, FaceExtractor, LabelledFace
from apetrap_export.datasets.photos import Photo, list_photos
from apetrap_export.enrol import enrolment
from apetrap_export.enrol.bundle_writer import ProjectIds
from apetrap_export.enrol.neural import load_embedder
from apetrap_export.enrol.report import check_outputs, enrol_and_report

logger = logging.getLogger(__name__)

_MAX_TRACKS_PER_INDIVIDUAL = 30


def build_bundle(
    photos_path: Path | None,
    project_directory: Path | None,
    bundle_path: Path,
    cropped: bool,
    where: Sequence[str],
    recogniser_kind: str,
    embedder_path: Path | None,
    on_error: ErrorHandler,
) -> dict[str, Any]:
    """Return the enrolment report. At least one of the first two arguments is required."""
    source = photos_path or project_directory or Path()
    database_path = project_directory and project_directory / DATABASE_FILE
    check_outputs(bundle_path, photos_path, embedder_path, database_path)
    embedder = load_embedder(embedder_path)
    photos = list_photos(photos_path, on_error, where) if photos_path else []
    if photos_path and not any(photo.individual for photo in photos):
        raise InputError(f"{photos_path}: no named photos; use one subdirectory per individual")
    labels = {photo.individual for photo in photos} - {""}
    enrolment.check_individual_count(labels, recogniser_kind, source)
    extractor = FaceExtractor(cropped, enrolment.MIN_QUALITY, recogniser_kind == "classic")
    if project_directory is None:
        extraction = extractor.extract_faces(photos, on_error, enrolment.select_gallery_faces)
        return enrol_and_report(extraction, labels, recogniser_kind, embedder, source, bundle_path)

    with open_project(project_directory) as project:
        confirmed_faces, track_uids = _read_confirmed_faces(project, on_error)
        if not (confirmed_faces or photos):
            raise InputError(f"{source}: no usable face is confirmed yet; see `apetrap review`")
        extraction = extractor.extract_faces(photos, on_error, enrolment.select_gallery_faces)
        names = _apply_current_names(project, extraction, labels)
        names |= {face.individual for face in confirmed_faces}
        enrolment.check_individual_count(names, recogniser_kind, source)
        extraction.faces += confirmed_faces
        extraction.face_count += len(confirmed_faces)
        rows = catalogue.list_individuals(project)
        if missing := sorted({row["name"] for row in rows if row["is_enrolled"]} - names):
            logger.warning(
                f"NOT enrolled, as none of their tracks is confirmed: {', '.join(missing)}."
                " Give their PHOTOS too"
            )
        ids = ProjectIds({row["name"]: row["uid"] for row in rows}, track_uids)
        report = enrol_and_report(
            extraction, names, recogniser_kind, embedder, source, bundle_path, ids
        )
        import_bundle(project, bundle_path)
    return report


def _read_confirmed_faces(
    project: Project, on_error: ErrorHandler
) -> tuple[list[LabelledFace], dict[Path, str]]:
    """Select tracks round-robin from each individual's encounters. Also return their uids."""
    encounters: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in tracks.list_confirmed_tracks(project):
        encounters[row["name"]][row["encounter"]].append(row)
    selected = {
        name: enrolment.interleave_encounters(groups.values())[:_MAX_TRACKS_PER_INDIVIDUAL]
        for name, groups in encounters.items()
    }

    def read_faces(row: Row) -> list[LabelledFace]:
        samples = deserialise_track(media.read_stored_track(project, row["id"]))[0].samples
        usable = (sample for sample in samples if sample.quality >= enrolment.MIN_QUALITY)
        photo = Photo(Path(f"track {row['id']}"), row["name"], row["encounter"], row["sex"])
        quota = enrolment.MAX_FACES_PER_INDIVIDUAL // len(selected[row["name"]])
        return [LabelledFace(photo, sample) for sample in select_best_samples(usable)[:quota]]

    rows = [row for group in selected.values() for row in group]
    results = map_in_threads(read_faces, rows, "confirmed tracks", on_error)
    faces = [face for _, faces in results for face in faces]
    return faces, {Path(f"track {row['id']}"): row["uid"] for row in rows}


def _apply_current_names(
    project: Project, extraction: ExtractionResult, labels: set[str]
) -> set[str]:
    """Relabel the faces, as a label may predate a rename or a merge. Return the new labels."""
    faces_by_label = defaultdict(list)
    for face in extraction.faces:
        faces_by_label[face.individual].append(face)
    names = {label: _find_current_name(project, label, faces_by_label[label]) for label in labels}
    extraction.faces = [
        replace(face, photo=replace(face.photo, individual=names[face.individual]))
        for face in extraction.faces
    ]
    return set(names.values())


def _find_current_name(project: Project, label: str, faces: Sequence[LabelledFace]) -> str:
    """Of the individuals that have had `label`, prefer the one enrolled from these photos."""
    labelled_ids = aliases.list_labelled_ids(project, [get_name_key(label)])
    root_ids = [individuals.find_root_id(project, label)]
    root_ids += [individuals.get_root_id(project, id_) for id_ in labelled_ids]
    jpegs = (GalleryFace.from_crop(face.sample.crop, 0).jpeg for face in faces)
    digests = set(map(gallery.compute_digest, jpegs))
    root_id = max(
        filter(None, root_ids),
        key=lambda id_: len(digests.intersection(gallery.list_digests(project, id_))),
        default=None,
    )
    return individuals.get_current_name(project, root_id) or label
