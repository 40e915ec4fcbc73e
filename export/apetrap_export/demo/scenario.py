"""The demo's input files and command lines."""

import logging
from pathlib import Path
from tempfile import mkdtemp

from apetrap.errors import InputError
from apetrap_export.demo import render

logger = logging.getLogger(__name__)


def prepare_demo(directory: Path | None) -> tuple[list[list[str]], Path]:
    """Render the inputs into `directory`. Return the command lines and the project directory."""
    directory = directory or Path(mkdtemp(prefix="apetrap-demo-"))
    if directory.exists() and (directory.is_file() or any(directory.iterdir())):
        raise InputError(f"{directory}: --out must be a new or empty directory")
    photos, clips, bundle, card, project = (
        str(directory / name) for name in ("photos", "clips", "site.bundle", "card", "project")
    )
    logger.info(
        "The photos and the clip are rendered: averages of C-Tai chimpanzee faces on generated"
        " foliage.\nThe networks and the pipeline are the real ones."
        f" {', '.join(render.ENROLLED_NAMES)} are enrolled; a fourth ape is not."
    )
    render.write_photos(Path(photos))
    render.write_clip(Path(clips, "rendered.mp4"), render.render_frames(render.WALKS))
    return [
        ["enrol", photos, "--out", bundle],
        ["run", clips, "--bundle", bundle, "--card", card, "--keep-unknown", "--annotate"],
        ["list", card],
        ["sync", card, "--project", project, "--bundle", bundle],
    ], Path(project)
