"""What a survey is asked for: who was identified, when last, and whether more are to be found."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from apetrap_camp.census.ages import get_age_class
from apetrap_camp.census.events import Event
from apetrap_camp.census.survey import Survey
from apetrap_camp.project.detections import Detection

MIN_DISCOVERY_EVENTS = 20
_MAX_LATE_FRACTION = 0.02


@dataclass
class IndividualSummary:
    sex: str | None
    age_class: str | None = None
    """When last seen."""
    first_seen: datetime | None = None
    last_seen: datetime | None = None
    """Naive, in the site's time. None if no event of the individual has a usable time."""
    event_counts: Counter[str] = field(default_factory=Counter)
    """By place, or by trap where there is no deployment."""


class Discovery(NamedTuple):
    """Counted over the dated events that have a named individual."""

    event_count: int
    late_event_count: int
    """The last quarter of the events."""
    individual_count: int
    late_individual_count: int
    """Those first seen in the late events."""

    @property
    def has_levelled_off(self) -> bool | None:
        """None if there are too few events to tell."""
        if self.event_count < MIN_DISCOVERY_EVENTS:
            return None
        return self.late_individual_count <= _MAX_LATE_FRACTION * self.individual_count


def is_dated(event: Event) -> bool:
    """A doubtful time is usable if it falls within a deployment."""
    return event.tracks[0].has_sure_time or bool(event.tracks[0].deployment_id)


def summarise_individuals(survey: Survey) -> dict[str, IndividualSummary]:
    """Return the individuals that were seen, sorted by name."""
    summaries: dict[str, IndividualSummary] = {}
    dated_tracks: dict[str, list[Detection]] = defaultdict(list)
    for event in survey.events:
        for name, tracks in event.by_individual.items():
            if name not in summaries:
                summaries[name] = IndividualSummary(tracks[0].sex)
            summaries[name].event_counts[tracks[0].place or survey.trap_names[tracks[0].trap]] += 1
            if is_dated(event):
                dated_tracks[name] += tracks
    for name, summary in summaries.items():
        if tracks := sorted(dated_tracks[name], key=attrgetter("time_s")):
            summary.first_seen = tracks[0].start.replace(tzinfo=None)
            summary.last_seen = tracks[-1].start.replace(tzinfo=None)
            birth_year = survey.individuals[name]["birth_year"]
            summary.age_class = get_age_class(birth_year, summary.last_seen.year)
    return dict(sorted(summaries.items()))


def measure_discovery(events: Sequence[Event]) -> Discovery:
    groups = [names for event in filter(is_dated, events) if (names := event.by_individual)]
    early_count = len(groups) - len(groups) // 4
    individual_count = len(set[str]().union(*groups))
    late_count = individual_count - len(set[str]().union(*groups[:early_count]))
    return Discovery(len(groups), len(groups) - early_count, individual_count, late_count)
