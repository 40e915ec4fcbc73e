"""`apetrap evaluate`."""

import click

from apetrap_export.commands.evaluate_identity import evaluate_identity
from apetrap_export.commands.evaluate_pose import evaluate_board, evaluate_pose
from apetrap_export.commands.evaluate_tracking import evaluate_tracking


@click.group(commands=[evaluate_board, evaluate_identity, evaluate_pose, evaluate_tracking])
def evaluate() -> None:
    """Measure apetrap's accuracy on labelled data."""
