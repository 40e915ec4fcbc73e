"""Run a batch from its input paths to the card. This is the package's entry point."""

from collections.abc import Sequence
from pathlib import Path

from apetrap.errors import InputError, ignore_error
from apetrap.pipeline.batch.config import BatchConfig
from apetrap.pipeline.batch.inventory import CardIndex, scan_inputs
from apetrap.pipeline.batch.plan import SourceJob, list_sourceless_files, plan_sources
from apetrap.pipeline.batch.report import BatchReport
from apetrap.pipeline.batch.workers import load_resources, process_jobs
from apetrap.settings import Settings
from apetrap.sources.detections import match_detections
from apetrap.storage.card import Card
from apetrap.storage.quota import require_volume


def run_batch(
    config: BatchConfig,
    paths: Sequence[Path],
    report: BatchReport,
    trap: str | None,
    worker_count: int | None,
    scheduler: str | None,
) -> None:
    """Give every file under `paths` one outcome, in `report` and on the card."""
    if not any(path.exists() for path in paths):
        raise InputError(f"{', '.join(map(str, paths))}: no such file or directory")
    require_volume(config.card_directory, config.settings.card)
    card, models = load_resources(config)  # reports an invalid bundle or card once, not per worker
    index = CardIndex(card)
    files = scan_inputs(paths, card.directory, index, report.errors)
    if config.detections_path:
        media = {file.path: file for file in files if file.record.kind}
        for path, detections in match_detections(config.detections_path, list(media)).items():
            media[path].detections = detections
    default_trap = None if config.settings.name == Settings().name else config.settings.name
    jobs = plan_sources(files, index, trap, default_trap)
    if (sourceless_files := list_sourceless_files(files, index)) != index.sourceless_files:
        card.write_sourceless_files(sourceless_files)
    report.add_plan(files, jobs)

    pending_jobs = []
    for job in jobs:
        if not _is_complete(job, card, config, models.bundle_id):
            pending_jobs.append(job)
            continue
        if job.record != index.sources[job.source_id]:  # such as a new trap name
            card.write_source_record(job.source_id, job.record)
        report.add_completed_job(job)
    if config.annotation_directory:
        for path in config.annotation_directory.glob(".????????.partial.mp4"):
            path.unlink()  # left by a killed run of 0.3.0
    results = process_jobs(config, pending_jobs, worker_count, scheduler)
    for job, result in zip(pending_jobs, results, strict=True):
        report.add_result(job, result)


def _is_complete(job: SourceJob, card: Card, config: BatchConfig, bundle_id: str | None) -> bool:
    record, annotation_path = job.record, config.get_annotation_path(job)
    if record.failure or record.recipe != config.compute_recipe(bundle_id, job):
        return False
    if annotation_path and not annotation_path.exists():
        return False
    stored = card.read_track_records(ignore_error, job.source_id) if record.track_ids else ()
    return set(record.track_ids) <= {track.id for track in stored}
