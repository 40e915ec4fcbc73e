"""Write the reference image and embedding with which `apetrap doctor` tests the networks."""

import click
import numpy as np

from apetrap.faces.detector import Detector
from apetrap.faces.sample import FaceSample
from apetrap.identity.embedder import Embedder
from apetrap.imaging import encode_jpeg
from apetrap.sources.images import read_image
from apetrap.trap.diagnostics import REFERENCE_EMBEDDING_PATH, REFERENCE_IMAGE_PATH
from apetrap_export.demo import render


@click.command(help=__doc__)
def main() -> None:
    image = render.render_foliage((224, 224), seed=0)
    render.paste_sprite(image, render.render_ape("Sumatra-clip", 110), (112, 100))
    REFERENCE_IMAGE_PATH.write_bytes(encode_jpeg(image, 85))
    ((_, crop),) = Detector().detect_crops(read_image(REFERENCE_IMAGE_PATH))
    np.save(REFERENCE_EMBEDDING_PATH, Embedder().embed([FaceSample.from_crop(crop)])[0])


if __name__ == "__main__":
    main()
