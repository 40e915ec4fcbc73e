"""The options of one batch, which every worker receives."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import msgspec
from msgspec.structs import replace

from apetrap import __version__
from apetrap.files import ANNOTATED_SUFFIX
from apetrap.pipeline.batch.plan import SourceJob
from apetrap.settings import Settings


@dataclass(frozen=True)
class BatchConfig:
    """On a cluster, every worker must have access to these paths."""

    card_directory: Path
    bundle_path: Path | None
    settings: Settings
    annotation_directory: Path | None
    detections_path: Path | None
    working_directory: Path = Path()
    id: str = field(default_factory=lambda: os.urandom(8).hex())
    """Unique per batch, so that a long-lived worker never reuses an outdated bundle."""

    def compute_recipe(self, bundle_id: str | None, job: SourceJob) -> str:
        """Digest everything but the files that decides the tracks. The trap's name does not."""
        inputs = [__version__, bundle_id, replace(self.settings, name=""), job.detections]
        return hashlib.sha256(msgspec.json.encode(inputs)).hexdigest()[:16]

    def get_annotation_path(self, job: SourceJob) -> Path | None:
        if self.annotation_directory is None or job.record.kind != "clip":
            return None
        # The id keeps the name unique: cameras repeat file names across directories and cards.
        stem = PureWindowsPath(job.record.source).stem  # accepts both path separators
        name = f"{stem[:60]}-{job.source_id[:8]}{ANNOTATED_SUFFIX}"
        return self.working_directory / self.annotation_directory / name
