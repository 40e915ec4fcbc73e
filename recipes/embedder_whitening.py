"""Copy an embedder, with its whitening fitted again on the faces in TABLE_PATH."""

from pathlib import Path

import click
import msgspec
import onnx

from apetrap.commands.options import PATH
from apetrap.errors import raise_error
from apetrap.identity.embedder import METADATA_KEY
from apetrap_export.datasets.faces import FaceExtractor
from apetrap_export.datasets.photos import list_photos
from apetrap_export.enrol.neural import load_embedder, precompute_embeddings
from apetrap_export.train.embedder import sample_faces
from apetrap_export.train.whitening import MAX_WHITENING_FACES, add_whitening


@click.command(help=__doc__)
@click.argument("embedder_path", type=PATH)
@click.argument("table_path", type=PATH)
@click.argument("output_path", type=PATH)
def main(embedder_path: Path, table_path: Path, output_path: Path) -> None:
    embedder = load_embedder(embedder_path)
    extractor = FaceExtractor(cropped=True, min_quality=0, use_labelled_landmarks=True)
    faces = extractor.extract_faces(list_photos(table_path, raise_error), raise_error).faces
    samples = [face.sample for face in sample_faces(faces, MAX_WHITENING_FACES, seed=0)]
    precompute_embeddings(embedder, samples)
    metadata = add_whitening(embedder.metadata, embedder.embed(samples))
    model = onnx.load_from_string(embedder.model_bytes)
    onnx.helper.set_model_props(model, {METADATA_KEY: msgspec.json.encode(metadata).decode()})
    onnx.save(model, output_path)


if __name__ == "__main__":
    main()
