"""Identification metrics as text and HTML."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from apetrap_export.evaluate.identity.metrics import IdentityMetrics


def format_lines(metrics: IdentityMetrics) -> Iterator[str]:
    yield (
        f"{metrics.recogniser_kind}, {metrics.condition}: {metrics.track_count} tracks and"
        f" {metrics.image_count} images against {metrics.individual_count} individuals"
        " (95% intervals)"
    )
    yield " " * 14 + "".join(f"rank {rank}".ljust(20) for rank in (1, 2, 3)).rstrip()
    for method, rates in metrics.ranks.items():
        yield f"  {method:<12}" + "".join(f"{rate!s:<20}" for rate in rates).rstrip()
    yield f"  by image    {metrics.image_rank_1}"
    if open_set := metrics.open_set:
        note = " (simulated: known tracks without their gallery entry)"
        yield f"  known tracks named correctly: {open_set.identification_rate}"
        yield (
            f"  strangers named: {open_set.false_accept_rate} of {open_set.unknown_track_count}"
            f" tracks{note if open_set.are_unknowns_simulated else ''}"
        )
        if (precision := open_set.precision) is not None:
            yield f"  precision of names, if 20% of the tracks are strangers: {precision:.1%}"
        yield f"  expected calibration error: {open_set.calibration_error:.3f}"
    for name, quality in metrics.quality.items():
        quartiles = ", ".join(f"{rate:.0%}" for rate in quality.image_rank_1_by_quartile)
        yield (
            f"  {name} quality: best frame {quality.best_frame_rank_1:.1%};"
            f" lowest to highest quartile {quartiles}"
        )


def write_report(
    path: Path, source: Path, results: Sequence[IdentityMetrics], warnings: Sequence[str]
) -> None:
    from apetrap_export.html_report import create_plot, write_html_report

    plots = {}
    plots["Rank curve"], rank_axes = create_plot("Rank", "Fraction of tracks matched")
    plots["Open-set identification"], open_set_axes = create_plot(
        "Strangers named", "Known tracks named correctly"
    )
    plots["Reliability"], reliability_axes = create_plot("Confidence", "Accuracy")
    reliability_axes.plot([0, 1], [0, 1], ":", color="grey")
    for metrics in results:
        label = f"{metrics.recogniser_kind}, {metrics.condition}"
        rank_axes.plot(range(1, len(metrics.rank_curve) + 1), metrics.rank_curve, ".-", label=label)
        if metrics.open_set:
            open_set_axes.plot(*zip(*metrics.open_set.curve, strict=True))
            reliability_axes.plot(*zip(*metrics.open_set.reliability, strict=True), ".-")
    rank_axes.legend(fontsize="small")
    for axes in (rank_axes, open_set_axes, reliability_axes):
        axes.set_ylim(0, 1.02)
    write_html_report(
        path, "identity.html", source=source, results=results, warnings=warnings, plots=plots
    )
