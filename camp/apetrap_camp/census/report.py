"""The HTML report of a project. It has place names, but no coordinates."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from apetrap.console import format_count
from apetrap_camp.census import summary
from apetrap_camp.census.ages import MIN_AGES_YEARS
from apetrap_camp.census.associations import compute_associations
from apetrap_camp.census.events import Event
from apetrap_camp.census.survey import Survey
from apetrap_camp.project.totals import read_totals
from apetrap_export.html_report import create_plot, write_html_report


def write_report(survey: Survey, path: Path) -> None:
    individuals, plots = summary.summarise_individuals(survey), {}
    if dated_events := list(filter(summary.is_dated, survey.events)):
        plots["Discovery curve"] = _plot_discovery(dated_events, individuals.values())
    if timed_events := [event for event in dated_events if event.tracks[0].has_sure_time]:
        plots["Activity by hour"] = _plot_activity(timed_events)
    named_events = [event for event in survey.events if event.by_individual]
    write_html_report(
        path,
        "report.html",
        __package__,
        title=survey.project.directory.resolve().name,
        format_count=format_count,
        survey=survey,
        totals=read_totals(survey.project, survey.reviewed_only),
        individuals=individuals,
        age_classes=MIN_AGES_YEARS,
        class_counts=Counter((row.age_class, row.sex) for row in individuals.values()),
        discovery=summary.measure_discovery(dated_events),
        unnamed_event_count=len(survey.events) - len(named_events),
        partly_named_event_count=sum(
            event.min_party_size > len(event.by_individual) for event in named_events
        ),
        reviewed_count=sum(t.is_reviewed for t in survey.detections if t.is_ape and t.has_image),
        associations=compute_associations(named_events),
        plots=plots,
    )


def _plot_discovery(
    events: Sequence[Event], individuals: Iterable[summary.IndividualSummary]
) -> Figure:
    first_times = [row.first_seen for row in individuals if row.first_seen]
    figure, axes = create_plot("Date", "Individuals seen so far")
    limits = [event.tracks[0].start.replace(tzinfo=None) for event in (events[0], events[-1])]
    counts = [*range(len(first_times) + 1), len(first_times)]
    axes.step(sorted([*limits, *first_times]), counts, where="post")
    axes.tick_params("x", labelrotation=30, labelsize="small")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _plot_activity(events: Sequence[Event]) -> Figure:
    figure, axes = create_plot("Hour, in the site's time", "Events")
    counts = Counter(event.tracks[0].start.hour for event in events)
    axes.bar([hour + 0.5 for hour in range(24)], [counts[hour] for hour in range(24)], 0.85)
    axes.set_xticks(range(0, 25, 3))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
