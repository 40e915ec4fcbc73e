"""Write an enrolment as a bundle, with a stable id for each individual."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from apetrap.identity.bundle import GalleryFace, Individual, write_bundle
from apetrap.identity.individual_ids import derive_individual_id
from apetrap_export.enrol.enrolment import Enrolment


class ProjectIds(NamedTuple):
    """The ids that a project has already assigned."""

    individuals: Mapping[str, str]
    """By name."""
    tracks: Mapping[Path, str]
    """By the `Photo.path` that stands for the track."""


def write_enrolment(path: Path, enrolment: Enrolment, project_ids: ProjectIds) -> None:
    gallery_faces, jpegs, sexes = [], defaultdict(list), defaultdict[str, set[str | None]](set)
    for face, encounter_id in zip(enrolment.faces, enrolment.encounter_ids.tolist(), strict=True):
        track_id = project_ids.tracks.get(face.photo.path)
        stored = GalleryFace.from_crop(face.sample.crop, encounter_id)
        gallery_faces.append(stored._replace(has_encounter=bool(face.encounter), track_id=track_id))
        jpegs[face.individual].append(stored.jpeg)
        sexes[face.individual] |= {face.photo.sex} - {None}
    individuals, used_ids = [], set(project_ids.individuals.values())
    for name in enrolment.recogniser.names:
        if not (individual_id := project_ids.individuals.get(name)):
            individual_id = derive_individual_id(jpegs[name])
            if individual_id in used_ids:  # copies of the same photos under two names
                individual_id = derive_individual_id(jpeg + name.encode() for jpeg in jpegs[name])
            used_ids.add(individual_id)
        sex = sexes[name].pop() if len(sexes[name]) == 1 else None
        individuals.append(Individual(name, sex, individual_id))
    write_bundle(path, individuals, enrolment.recogniser, gallery_faces)
