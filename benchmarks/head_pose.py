"""Head-pose error on rendered heads with a chessboard, and yaw on real C-Tai faces."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from apetrap.commands.options import PATH
from apetrap_export.evaluate.pose.chessboard import Chessboard
from apetrap_export.evaluate.pose.estimators import ESTIMATORS
from apetrap_export.evaluate.pose.protocol import evaluate_estimates
from apetrap_export.evaluate.pose.views import estimate_poses
from apetrap_export.evaluate.pose.yaw import compute_yaw_agreement, is_frontal, read_labelled_crops
from benchmarks import DATA
from synthetic.head import write_views

HEAD_COUNT, VIEW_COUNT = 8, 25


@click.command()
@click.argument("split", default="test")
@click.argument("output_directory", required=False, type=PATH)
def main(split: str, output_directory: Path | None) -> None:
    """Texture the heads with faces from SPLIT, and keep the images in OUTPUT_DIRECTORY."""
    faces = read_labelled_crops(DATA / "ctai/faces.csv", split)
    frontal_faces = list(filter(is_frontal, faces))
    results = []
    with TemporaryDirectory() as temporary_directory:
        for seed, face in enumerate(
            frontal_faces[:: len(frontal_faces) // HEAD_COUNT][:HEAD_COUNT]
        ):
            directory = Path(output_directory or temporary_directory, str(seed))
            write_views(directory, face, seed, VIEW_COUNT)
            poses = estimate_poses(directory, Chessboard(7, 7), None, None, print)
            results += evaluate_estimates(*poses)
    for name in ESTIMATORS:
        head_results = [metrics for metrics in results if metrics.estimator_name == name]
        errors_deg = np.concatenate([metrics.errors_deg for metrics in head_results])
        epsilons_deg = [metrics.epsilon_deg for metrics in head_results]
        print(
            f"{name}, rendered: epsilon {np.sqrt(np.mean(errors_deg**2)):.1f} deg"
            f" ({min(epsilons_deg):.1f} to {max(epsilons_deg):.1f} by head),"
            f" gamma {errors_deg.mean():.1f},"
            f" on {len(errors_deg)} of {HEAD_COUNT * VIEW_COUNT} views"
        )
        correlation, same_sign, mirrored_sign = compute_yaw_agreement(faces[:800], name)
        print(
            f"{name}, real: yaw correlation with the labels {correlation:.2f};"
            f" same sign {same_sign:.1%}; opposite sign when mirrored {mirrored_sign:.1%}"
        )


if __name__ == "__main__":
    main()
