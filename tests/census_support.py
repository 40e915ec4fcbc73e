"""Trail-camera cards, direct reviews, and readers of the exports."""

import hashlib
import re
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import openpyxl
from msgspec.structs import replace

from apetrap.storage.card import Card
from apetrap.storage.record import CropRecord, FileRecord, RecordingTime, SourceRecord
from apetrap_camp.project.database import open_project
from apetrap_camp.project.individuals import find_root_id
from apetrap_camp.project.reviews import add_review
from support import run_cli
from synthetic.cards import Boot, Visit, create_visit_track

CLIP_DURATION_S = 10


class Clip(NamedTuple):
    path: str
    time: datetime | None
    visits: tuple[Visit, ...] = ()
    subject: str = "face"
    reset_id: str | None = None


def create_clip_card(directory, trap, clips, edit_track=lambda track: track):
    """Write the card that `apetrap run` would, for 640 x 360 clips."""
    card = Card.open_or_create(directory)
    for clip in clips:
        source_id, track_ids = hashlib.sha256(f"{trap}{clip}".encode()).hexdigest()[:16], []
        for visit in clip.visits:
            track = create_visit_track(Boot(clip.path, source_id), visit)
            crops = [CropRecord(0, track.record.context_box, None, 0.5)] * len(track.crop_jpegs)
            fields = {"started": None, "run": None, "subject": clip.subject, "crops": crops}
            card.store_track(edit_track(replace(track, record=replace(track.record, **fields))))
            track_ids.append(track.record.id)
        file = FileRecord(
            path=clip.path,
            status="processed",
            kind="video",
            id=source_id,
            duration_s=CLIP_DURATION_S,
            frame_rate_hz=25.0,
            track_ids=tuple(track_ids),
            is_blank=not track_ids,
        )
        source = SourceRecord(
            source=clip.path,
            recipe="",
            failure=None,
            duration_s=CLIP_DURATION_S,
            track_ids=track_ids,
            drops=[],
            recorded=clip.time and RecordingTime(clip.time, "metadata", clip.reset_id),
            trap=trap,
            files=(file,),
        )
        card.write_source_record(source_id, source)
    return card


@contextmanager
def edit_project(directory):
    """Yield the project in a transaction, with its track ids in time order."""
    with open_project(directory) as project, project.transaction():
        yield project, project.fetch_column("SELECT id FROM tracks ORDER BY time_s, uid")


def review_track(project, track_id, verdict, name=None):
    add_review(project, verdict, {track_id: name and find_root_id(project, name)}, {})


def create_report(project_directory, *options):
    run_cli("report", "--project", project_directory, *options)
    return (project_directory / "report.html").read_text("utf-8")


def read_html_table(page, table_id):
    """Return the cells of each row."""
    table = re.search(f'<table id="{table_id}">(.*?)</table>', page, re.DOTALL)[1]
    rows = (re.split("<t[dh][^>]*>", row)[1:] for row in table.split("<tr>")[1:])
    return [[cell.strip() for cell in row] for row in rows]


def read_secr_table(path):
    return [line.split() for line in path.read_text().splitlines() if not line.startswith("#")]


def read_workbook_rows(path):
    header, *rows = openpyxl.load_workbook(path).active.values
    return [dict(zip(header, row, strict=True)) for row in rows]


def read_export_text(output_path):
    """Return the names and text of an export's files, without the time of its creation."""
    roots = [output_path, output_path.with_name(f"{output_path.name}-pictures")]
    paths = [path for root in roots for path in (root, *root.rglob("[!.]*")) if path.is_file()]
    readers = {".jpg": lambda _: "", ".xlsx": read_workbook_rows}
    text = "\n".join(
        f"{path.name} {readers.get(path.suffix, Path.read_text)(path)}" for path in sorted(paths)
    )
    return re.sub('"created": ".*"', "", text)
