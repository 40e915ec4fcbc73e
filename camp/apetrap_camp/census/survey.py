"""A consistent snapshot of a project, from which exports and reports are made."""

import gc
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import PurePosixPath

from apetrap.console import format_count
from apetrap_camp.census import privacy
from apetrap_camp.census.effort import DeploymentEffort, compute_effort
from apetrap_camp.census.events import Event, group_into_events
from apetrap_camp.census.selection import select_detections
from apetrap_camp.project.catalogue import list_individuals
from apetrap_camp.project.database import Project
from apetrap_camp.project.detections import Detection, read_detections, read_track_notes
from apetrap_camp.project.source_files import SourceFile, read_source_files

_MAX_LISTED_TRAPS = 10
_MIN_UNDEPLOYED_H = 1.0


class Survey:
    def __init__(
        self, project: Project, reviewed_only: bool, interval_s: float, is_private: bool = False
    ) -> None:
        """Unless `is_private`, paths and notes are stripped of what could locate a trap."""
        self.project, self.reviewed_only, self.interval_s = project, reviewed_only, interval_s
        self._is_private = is_private
        with project.transaction("DEFERRED"):
            self.stored_detections = read_detections(project)
            self.track_notes = read_track_notes(project)
            self.effort = compute_effort(project)
            self.individuals = {row["name"]: row for row in list_individuals(project)}
        self.detections = select_detections(self.stored_detections, reviewed_only)

    @cached_property
    def events(self) -> list[Event]:
        return group_into_events(self.detections, self.interval_s)

    @property
    def deployed_events(self) -> list[Event]:
        return [event for event in self.events if event.tracks[0].deployment_id]

    @cached_property
    def trap_names(self) -> dict[str, str]:
        """The name that outputs show, by label."""
        labels = dict.fromkeys(trap.label for trap in self.effort.traps)
        return (
            {key: key for key in labels}
            if self._is_private
            else privacy.assign_public_names(labels)
        )

    def list_blank_files(self) -> dict[str, SourceFile]:
        """Return the files in which no ape was found, by a distinct and public relative path."""
        files: dict[str, SourceFile] = {}
        for file in [] if self.reviewed_only else read_source_files(self.project, blank_only=True):
            trap_name = privacy.get_public_name(self.get_trap_name(file.trap))
            path = PurePosixPath("originals", privacy.get_public_path(trap_name, file.path))
            if str(path) in files:  # a reformatted card repeats its file names
                path = path.with_stem(f"{path.stem}-{file.content_id}")
            files[str(path)] = file
        return files

    def get_trap_name(self, label: str) -> str:
        """A skipped file may name a trap that has no recording."""
        return self.trap_names.get(label) or privacy.get_public_name(label)

    def format_path(self, trap_label: str, path: str) -> str:
        if self._is_private:
            return path
        return privacy.get_public_path(self.get_trap_name(trap_label), path)

    def format_reason(self, text: str | None) -> str | None:
        return self.format_note(
            text if self._is_private else text and privacy.strip_directories(text)
        )

    def format_note(self, text: str | None) -> str | None:
        return text if self._is_private or not text else privacy.redact_coordinates(text)

    def get_effort(self, track: Detection) -> DeploymentEffort:
        return self.effort.deployments[track.deployment_id or 0]

    def get_warnings(self) -> Iterator[str]:
        traps, efforts = self.effort.traps, self.effort.deployments
        if counts := self._count_by_trap(row for row in self.detections if not row.deployment_id):
            yield (
                f"In no deployment, so left out of formats that need a place: {counts}."
                " Check the deployments' dates and the traps' clocks"
            )
        if counts := self._count_by_trap(row for row in self.detections if not row.has_sure_time):
            yield f"Timed by a clock that was not set, or by a file's date: {counts}"
        outages = {id_: effort.deployment.outage_spans_s for id_, effort in efforts.items()}
        if counts := self._count_by_trap(
            track
            for track in self.detections
            for start_s, end_s in outages.get(track.deployment_id or 0, ())
            if start_s <= (track.time_s or 0) < end_s
        ):
            yield f"Recorded during an outage that the deployment sheet lists: {counts}"
        if names := [self.trap_names[trap.label] for trap in traps if not trap.has_card]:
            yield (
                f"{format_count(len(names), 'deployed trap')} with no synced card, counted as"
                f" watching and recording nothing: {', '.join(names[:_MAX_LISTED_TRAPS])}"
            )
        if (hours := sum(trap.undeployed_h for trap in traps)) >= _MIN_UNDEPLOYED_H:
            yield f"Logged outside every deployment, so not counted as effort: {hours:,.1f} hours"

    def _count_by_trap(self, tracks: Iterable[Detection]) -> str:
        counts = Counter(track.trap for track in tracks if track.is_ape and track.has_image)
        details = ", ".join(
            f"{self.trap_names[trap]} {count:,}"
            for trap, count in counts.most_common(_MAX_LISTED_TRAPS)
        )
        return details and f"{format_count(counts.total(), 'track')} ({details})"


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """A survey allocates millions of objects with no cycles, which the collector would rescan."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
