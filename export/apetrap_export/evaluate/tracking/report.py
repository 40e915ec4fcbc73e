"""Tracking metrics and tuning results as tables, JSON and HTML."""

from pathlib import Path
from typing import Any

from msgspec import to_builtins

from apetrap_export.evaluate.tracking.metrics import TrackingMetrics
from apetrap_export.evaluate.tracking.tuning import TuningResult

METRICS_HEADER = ("measure", "value")
TUNING_HEADER = ("frames", "settings", "error_px", "linear_px", "quadratic_px")


def format_metrics_rows(metrics: TrackingMetrics) -> list[tuple[str, str]]:
    return [
        (name, f"{value:.3f}" if isinstance(value, float) else str(value))
        for name, value in to_builtins(metrics).items()
        if value is not None and name != "curve"
    ]


def write_metrics_report(path: Path, source: Path, metrics: TrackingMetrics) -> None:
    from apetrap_export.html_report import create_plot, write_table_report

    figure, axes = create_plot("False discovery rate", "Recall")
    axes.plot(*zip(*(point for _, *point in metrics.curve), strict=True), ".-")
    for min_iou, *point in metrics.curve[4:]:
        axes.annotate(f" IoU {min_iou}", point, fontsize="small")
    plots, rows = {"Recall against false detections": figure}, format_metrics_rows(metrics)
    write_table_report(path, f"Tracking in {source.name}", METRICS_HEADER, rows, plots)


def format_tuning_rows(result: TuningResult) -> list[tuple[str, ...]]:
    return [
        (*key, f"{error.total_px:.2f}", f"{error.linear_px:.2f}", f"{error.quadratic_px:.2f}")
        for key, error in result.errors.items()
    ]


def serialise_tuning_result(result: TuningResult) -> dict[str, Any]:
    return {
        "motion": to_builtins(result.settings.motion),
        "errors": [
            {"frames": range_name, "settings": settings_name, **error._asdict()}
            for (range_name, settings_name), error in result.errors.items()
        ],
        "sweeps": {
            key: [
                {"value": value, "cpu_ms": cpu_ms, **error._asdict()}
                for value, (error, cpu_ms) in trials.items()
            ]
            for key, trials in result.sweeps.items()
        },
    }


def write_tuning_report(path: Path, video_path: Path, result: TuningResult) -> None:
    from apetrap_export.html_report import create_plot, write_table_report

    plots = {}
    for key, trials in result.sweeps.items():
        plots[key], axes = create_plot(key, "Error (px)")
        ticks, errors = [f"{value:g}" for value in trials], [error for error, _ in trials.values()]
        axes.plot(ticks, errors, ".-", label=("linear", "quadratic", "with misses"))
        axes.legend(fontsize="small")
    plots["Time against stride"], axes = create_plot("stride_area_px", "CPU per frame (ms)")
    trials = result.sweeps["stride_area_px"]
    axes.plot([f"{value:g}" for value in trials], [cpu_ms for _, cpu_ms in trials.values()], ".-")
    rows = format_tuning_rows(result)
    write_table_report(path, f"Tuning on {video_path.name}", TUNING_HEADER, rows, plots)
