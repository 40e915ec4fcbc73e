"""Head-pose metrics as a table and HTML."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from apetrap_export.evaluate.pose.metrics import PoseMetrics

HEADER = ("estimates", "samples", "epsilon_deg (95%)", "gamma_deg (95%)")


def format_rows(results: Sequence[PoseMetrics]) -> list[tuple[str, ...]]:
    return [
        (
            metrics.estimator_name,
            str(metrics.sample_count),
            "{:.2f} ({:.2f}-{:.2f})".format(metrics.epsilon_deg, *metrics.epsilon_interval_deg),
            "{:.2f} ({:.2f}-{:.2f})".format(metrics.gamma_deg, *metrics.gamma_interval_deg),
        )
        for metrics in results
    ]


def write_report(path: Path, results: Sequence[PoseMetrics]) -> None:
    from apetrap_export.html_report import create_plot, write_table_report

    plots = {}
    plots["Error of each sample"], axes = create_plot("Sample", "h (degrees)")
    for row_number, metrics in enumerate(results, 1):
        axes.plot(metrics.errors_deg, ".", label=f"row {row_number} of the table")
    axes.legend(fontsize="small")
    angles = np.linspace(0, 2 * np.pi, 90)
    unit_circle = [np.cos(angles), np.sin(angles)]
    for pair in combinations(range(3), 2):
        x_name, y_name = ("xyz"[axis] for axis in pair)
        figure, axes = create_plot(f"{x_name} (degrees)", f"{y_name} (degrees)")
        plots[f"Error ellipsoid, {x_name} and {y_name}"] = figure
        axes.set_aspect("equal", "datalim")
        for metrics in results:
            variances, directions = np.linalg.eigh(np.array(metrics.covariance)[np.ix_(pair, pair)])
            axes.plot(*np.degrees(directions * np.sqrt(variances.clip(0)) @ unit_circle))
    write_table_report(path, "Head-pose error", HEADER, format_rows(results), plots)
