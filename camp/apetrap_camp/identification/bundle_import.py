"""Add a bundle's individuals and faces to a project's gallery, and remove superseded faces."""

import logging
from pathlib import Path

from apetrap.errors import ErrorHandler
from apetrap.identity.bundle import GalleryFace, read_bundle, read_gallery
from apetrap.identity.gallery import NeuralClassifier
from apetrap.pipeline.serialisation import deserialise_track
from apetrap_camp.errors import report_errors
from apetrap_camp.identification.embedding import get_shipped_embedder
from apetrap_camp.project import aliases, gallery, individuals, media
from apetrap_camp.project.database import Project
from apetrap_camp.project.names import get_name_key

logger = logging.getLogger(__name__)


def import_bundle(project: Project, bundle_path: Path, min_confidence: float | None = None) -> None:
    """The bundle's embedder becomes the project's. `min_confidence` replaces the default."""
    bundle, faces_by_individual = read_bundle(bundle_path), read_gallery(bundle_path)
    classifier, embedder = bundle.recogniser.classifier, bundle.embedder
    model_bytes = None if embedder.id == get_shipped_embedder().id else embedder.model_bytes
    with project.transaction():
        latest = gallery.get_latest_bundle(project)
        gallery.add_bundle(project, bundle.id, embedder.id, model_bytes, min_confidence)
        if latest and latest["uid"] == bundle.id and latest["position"]:
            return
        for label, (member, faces) in enumerate(faces_by_individual.items()):
            individual_id = aliases.resolve_enrolled(project, member.name, member.id, bundle.id)
            individuals.mark_enrolled(project, individual_id, member.sex)
            embeddings = None
            if isinstance(classifier, NeuralClassifier):
                embeddings = classifier.embeddings[classifier.labels == label]
            gallery.replace_faces(project, individual_id, bundle.id, faces, embedder.id, embeddings)
            name = individuals.get_current_name(project, individual_id)
            known_keys = [get_name_key(name), *aliases.list_label_keys(project, individual_id)]
            if get_name_key(member.name) not in known_keys:
                logger.warning(f"{bundle_path}: its {member.name} is this project's {name}")
        gallery.delete_faces(project, gallery.list_superseded_face_ids(project, ()))


def remove_superseded_faces(project: Project, on_error: ErrorHandler) -> None:
    """Remove enrolled faces that came from tracks that have since been reviewed or flagged."""
    flagged_jpegs = set[bytes]()
    for track_id in gallery.list_flagged_named_track_ids(project):
        with report_errors(f"{project.directory}: track {track_id}", on_error):
            samples = deserialise_track(media.read_stored_track(project, track_id))[0].samples
            flagged_jpegs |= {GalleryFace.from_crop(sample.crop, 0).jpeg for sample in samples}
    if gallery_ids := gallery.list_superseded_face_ids(project, flagged_jpegs):
        with project.transaction():
            gallery.delete_faces(project, gallery_ids)
