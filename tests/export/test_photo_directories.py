"""Which directory of an enrolment names the individual."""

import shutil

import PIL.Image
import pytest

from apetrap.errors import InputError, raise_error
from apetrap_export.datasets.photos import list_photos
from support import run_cli


def list_labels(root, directories):
    for directory in directories.split(","):
        (root / directory).mkdir(parents=True)
        (root / directory / "1.jpg").touch()
    return {(p.individual, p.encounter, p.sex) for p in list_photos(root, raise_error)}


def test_sex_and_age_directories_hold_individuals(tmp_path):
    labels = list_labels(tmp_path, "Adult males/Fredy/nest,Femelles/Sumatra,Infants/Zoe")
    assert labels == {("Fredy", "nest", "male"), ("Sumatra", "", "female"), ("Zoe", "", None)}


@pytest.mark.parametrize(
    "directories",
    ["Fredy/Day 1,Fredy/Day 2", "Fredy/nest,Fredy/river", "Fredy/Nest,Fredy/River,Zoe/Nest"],
)
def test_encounter_directories_are_not_individuals(tmp_path, directories):
    assert {name for name, _, _ in list_labels(tmp_path, directories)} <= {"Fredy", "Zoe"}


def test_ambiguous_directories_are_refused(tmp_path):
    with pytest.raises(InputError, match="may be 'North' or 'Fredy'"):
        list_labels(tmp_path, "North/Fredy,North/Victor,South/Zoe")


def test_enrol_reads_gif_and_names_each_skipped_file_and_individual(photos, tmp_path):
    shutil.copytree(photos / "Fredy", (directory := tmp_path / "photos") / "Fredy")
    for name in ("Victor", "Raw only"):
        (directory / name).mkdir()
    with PIL.Image.open(photos / "Victor/1.jpg") as image:
        image.save(directory / "Victor/a.gif")
    (directory / "Raw only/b.NEF").write_text("raw")
    (directory / "Raw only/c.txt").write_text("notes")
    result = run_cli("enrol", directory, "--out", tmp_path / "a.bundle", "--json")
    assert result.json_lines[0]["individuals"] == ["Fredy", "Victor"]
    assert all(text in result.stderr for text in ("b.NEF", "c.txt", ": Raw only"))
