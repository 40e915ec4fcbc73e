"""`apetrap train`."""

from pathlib import Path

import click

from apetrap.commands.options import PATH, cropped_option
from apetrap.console import ErrorReporter
from apetrap.errors import InputError
from apetrap_export.commands.options import where_option

_seed_option = click.option("--seed", default=0, type=click.IntRange(min=0))


@click.group(context_settings={"show_default": True})
def train() -> None:
    """Train the networks, on a GPU if there is one.

    Run the same command again to resume from its last checkpoint.
    """


@train.command("embedder")
@click.argument("source", metavar="PHOTOS", type=PATH)
@click.option("--out", "output_path", required=True, type=PATH, help="The ONNX file to write.")
@cropped_option
@where_option
@click.option(
    "--start-from",
    default="shipped",
    help="shipped or an .onnx file, to fine-tune; dinov2 or a .checkpoint, for a new network.",
)
@click.option("--steps", "step_count", default=200, type=click.IntRange(min=1))
@click.option("--batch-size", default=32, type=click.IntRange(min=2))
@_seed_option
def train_embedder(
    source: Path,
    output_path: Path,
    cropped: bool,
    where: tuple[str, ...],
    start_from: str,
    step_count: int,
    batch_size: int,
    seed: int,
) -> None:
    """Train the embedder on your community. PHOTOS is as for `enrol`.

    A new network also needs 50 or more unnamed faces in PHOTOS, as its normalisation cohort.
    """
    from apetrap.storage.output import check_output_file
    from apetrap_export.datasets.photos import list_photos
    from apetrap_export.train.jobs import run_embedder_job
    from apetrap_export.train.loop import TrainingConfig

    if output_path.suffix != ".onnx":
        raise InputError(f"{output_path}: --out must end in .onnx")
    check_output_file(output_path, "network", Path(start_from))
    errors = ErrorReporter()
    photos = list_photos(source, errors, where)
    config = TrainingConfig(step_count, batch_size, seed, output_path.with_suffix(".checkpoint"))
    run_embedder_job(photos, cropped, start_from, config, output_path, errors)
    errors.exit_if_any()


@train.command("detector")
@click.argument("source", metavar="FACES", type=PATH)
@click.option("--scenes", required=True, multiple=True, type=PATH, help="Images with no ape face.")
@click.option("--lookalikes", multiple=True, type=PATH, help="Close-ups of people and non-apes.")
@click.option(
    "--verifier-images",
    "images_directory",
    type=PATH,
    help="Has apes/GROUP/*.jpg (bodies with no usable face) and others/GROUP/*.jpg (no ape).",
)
@click.option("--finder", "finder_path", type=PATH, help="Keep it; fit only the verifier.")
@click.option(
    "--out",
    "output_directory",
    required=True,
    type=PATH,
    help="The directory for finder.onnx and verifier.onnx.",
)
@where_option
@click.option("--steps", "step_count", default=8400, type=click.IntRange(min=1))
@click.option("--batch-size", default=24, type=click.IntRange(min=2))
@click.option("--verifier-examples", "example_count", default=8000, type=click.IntRange(min=200))
@_seed_option
def train_detector(
    source: Path,
    scenes: tuple[Path, ...],
    lookalikes: tuple[Path, ...],
    images_directory: Path | None,
    finder_path: Path | None,
    output_directory: Path,
    where: tuple[str, ...],
    step_count: int,
    batch_size: int,
    example_count: int,
    seed: int,
) -> None:
    """Train the face proposal network and verifier. FACES is a table of crops with landmarks."""
    from apetrap.storage.output import check_output_file, stage_file
    from apetrap_export.datasets.photos import list_photos
    from apetrap_export.train.detector_dataset import load_detector_dataset
    from apetrap_export.train.jobs import run_proposer_job, run_verifier_job
    from apetrap_export.train.loop import TrainingConfig
    from apetrap_export.train.verifier_examples import load_verifier_images

    for name in ("finder.onnx", "verifier.onnx"):
        check_output_file(output_directory / name, "network")
    errors = ErrorReporter()
    dataset = load_detector_dataset(list_photos(source, errors, where), scenes, lookalikes, errors)
    images = load_verifier_images(images_directory, dataset)
    if finder_path:
        with stage_file(output_directory / "finder.onnx", "network") as staged:
            staged.write_bytes(finder_path.read_bytes())
    else:
        checkpoint_path = output_directory / "finder.checkpoint"
        config = TrainingConfig(step_count, batch_size, seed, checkpoint_path)
        run_proposer_job(dataset, config, output_directory / "finder.onnx")
    run_verifier_job(dataset, images, example_count, seed, output_directory)
    errors.exit_if_any()
