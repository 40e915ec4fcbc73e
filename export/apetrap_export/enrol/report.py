"""Write a bundle and its contact sheet, and report the enrolment's diagnostics."""

import logging
from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec

from apetrap.console import format_count
from apetrap.errors import InputError
from apetrap.files import CONTACT_SHEET_SUFFIX, format_path
from apetrap.identity.embedder import Embedder
from apetrap.imaging import encode_jpeg
from apetrap.storage.output import check_output_file, stage_file
from apetrap_export.datasets.faces import ExtractionResult, LabelledFace
from apetrap_export.enrol.bundle_writer import ProjectIds, write_enrolment
from apetrap_export.enrol.contact_sheet import render_contact_sheet
from apetrap_export.enrol.diagnostics import EnrolmentDiagnostics, diagnose_enrolment
from apetrap_export.enrol.enrolment import Enrolment, enrol_faces

logger = logging.getLogger(__name__)
_MAX_LOGGED_ITEMS = 20


def check_outputs(bundle_path: Path, *input_paths: Path | None) -> None:
    """Raise InputError, before any work, if the bundle or its contact sheet cannot be written."""
    check_output_file(bundle_path, "bundle", *input_paths)
    check_output_file(_get_sheet_path(bundle_path), "contact sheet", *input_paths)


def enrol_and_report(
    extraction: ExtractionResult,
    expected_names: set[str],
    recogniser_kind: str,
    embedder: Embedder,
    source: Path,
    bundle_path: Path,
    project_ids: ProjectIds | None = None,
) -> dict[str, Any]:
    """Return the --json report."""
    _log_skipped(extraction, expected_names)
    sheet_path = _get_sheet_path(bundle_path)
    if not extraction.faces:
        _write_contact_sheet(sheet_path, extraction, [])
        raise InputError(f"{source}: no usable face, so no bundle was written; see {sheet_path}")
    enrolment = enrol_faces(extraction.faces, recogniser_kind, embedder)
    with stage_file(bundle_path, "bundle") as staged_path:
        write_enrolment(staged_path, enrolment, project_ids or ProjectIds({}, {}))
    diagnostics = diagnose_enrolment(enrolment)
    _write_contact_sheet(sheet_path, extraction, diagnostics.label_errors)

    _log_diagnostics(enrolment, diagnostics)
    names, face_count = list(enrolment.recogniser.names), len(enrolment.faces)
    note = f" (the best of {extraction.face_count:,})" if face_count < extraction.face_count else ""
    logger.info(
        f"Enrolled {format_count(len(names), 'individual')} with"
        f" {format_count(face_count, 'face')}{note}: {bundle_path}\nContact sheet: {sheet_path}"
    )
    return {
        "individuals": names,
        "faces": face_count,
        "skipped": [
            {"path": format_path(entry.photo.path), "reason": entry.reason}
            for entry in extraction.skipped
        ],
        "expected": msgspec.to_builtins(diagnostics.accuracy),
        "optimistic_because": enrolment.optimism_reason,
        "needs_photos": diagnostics.undersampled,
        "suspects": [
            {"path": format_path(path), "looks_like": name}
            for path, (_, name) in _index_label_errors(diagnostics).items()
        ],
        "duplicates": diagnostics.duplicate_names,
        "contact_sheet": format_path(sheet_path),
    }


def _get_sheet_path(bundle_path: Path) -> Path:
    return bundle_path.with_name(bundle_path.stem + CONTACT_SHEET_SUFFIX)


def _write_contact_sheet(
    path: Path, extraction: ExtractionResult, label_errors: list[tuple[LabelledFace, str]]
) -> None:
    with stage_file(path, "contact sheet") as staged_path:
        staged_path.write_bytes(encode_jpeg(render_contact_sheet(extraction, label_errors), 85))


def _index_label_errors(diagnostics: EnrolmentDiagnostics) -> dict[Path, tuple[str, str]]:
    """Return the label and the predicted name by path: a video or a track has many faces."""
    errors: dict[Path, tuple[str, str]] = {}
    for face, name in diagnostics.label_errors:
        errors.setdefault(face.photo.path, (face.individual, name))
    return errors


def _log_skipped(extraction: ExtractionResult, expected_names: set[str]) -> None:
    paths_by_reason = defaultdict(list)
    for entry in extraction.skipped:
        paths_by_reason[entry.reason].append(entry.photo.path)
    for reason, paths in paths_by_reason.items():
        logger.warning(f"Skipped {format_count(len(paths), 'file')}: {reason}")
        for path in paths[:_MAX_LOGGED_ITEMS]:
            logger.warning(f"  {path}")
        if len(paths) > _MAX_LOGGED_ITEMS:
            logger.warning(f"  and {len(paths) - _MAX_LOGGED_ITEMS:,} more; --json lists them all")
    if missing_names := sorted(expected_names - {face.individual for face in extraction.faces}):
        logger.warning(f"NOT enrolled, because no face is usable: {', '.join(missing_names)}")


def _log_diagnostics(enrolment: Enrolment, diagnostics: EnrolmentDiagnostics) -> None:
    if enrolment.is_rank_only:
        logger.warning("With under five individuals, the classic recogniser ranks but never names")
    for path, (label, name) in list(_index_label_errors(diagnostics).items())[:_MAX_LOGGED_ITEMS]:
        logger.warning(f"Check the label: {path} is labelled {label} but resembles {name}")
    for first_name, second_name in diagnostics.duplicate_names[:_MAX_LOGGED_ITEMS]:
        logger.warning(f"Check the names: {first_name} and {second_name} may be one individual")
    for advice, names in _group_names_by_advice(diagnostics.undersampled).items():
        logger.info(f"{advice}: {', '.join(names)}")
    if not (accuracy := diagnostics.accuracy):
        logger.info("Expected accuracy: not measurable until an individual has two encounters")
        return
    rate, basis = accuracy.false_accept_rate, "other communities with as many photos"
    if accuracy.track_count:
        basis = format_count(accuracy.track_count, "held-out track")
    logger.info(
        f"Expected on the trap, from {basis}:\n"
        f"  visits of enrolled apes: {accuracy.storage_rate:.0%} stored,"
        f" {accuracy.true_accept_rate:.0%} named rightly,"
        f" {accuracy.misidentification_rate:.0%} named wrongly, {accuracy.rank_1:.0%} ranked first"
        + ("" if rate is None else f"\n  visits of strangers: {rate:.0%} named")
    )
    if enrolment.optimism_reason:
        prefix = "Field accuracy will be lower" if accuracy.track_count else "Not measured here"
        logger.info(f"  {prefix}: {enrolment.optimism_reason}")


def _group_names_by_advice(undersampled: dict[str, str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name, reason in undersampled.items():
        if reason == "one encounter":
            groups["Add photos from another day for"].append(name)
        else:
            groups["Add more photos, from several days, for"].append(f"{name} ({reason})")
    return groups
