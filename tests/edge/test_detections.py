"""MegaDetector and SpeciesNet results files."""

import json

import pytest

from apetrap.errors import InputError
from apetrap.sources.detections import match_detections

BOX = [0.1, 0.2, 0.3, 0.4]


def create_detection(category="1", conf=0.9, **fields):
    return {"category": category, "conf": conf, "bbox": BOX, **fields}


def match_results(directory, results, *names, encoding="utf-8"):
    (path := directory / "results.json").write_text(json.dumps(results), encoding=encoding)
    matches = match_detections(path, [directory / name for name in names])
    return {path.relative_to(directory).as_posix(): value for path, value in matches.items()}


@pytest.mark.parametrize(
    ("detections", "is_skipped", "box_count"),
    [
        ([], True, 0),
        ([create_detection(conf=0.03)], True, 0),
        ([create_detection("2"), create_detection("3")], True, 0),
        ([create_detection(conf=0.15)], False, 0),
        ([create_detection(), create_detection(1, 1)], False, 2),
    ],
)
def test_megadetector_filter(tmp_path, detections, is_skipped, box_count):
    results = {"images": [{"file": "a.jpg", "detections": detections}]}
    (match,) = match_results(tmp_path, results, "a.jpg").values()
    assert (bool(match.skip_reason), len(match.animals)) == (is_skipped, box_count)


@pytest.mark.parametrize(
    ("label", "score", "is_skipped", "expected_is_ape"),
    [
        ("id;mammalia;primates;hominidae;pan;troglodytes;chimpanzee", 0.9, False, [True]),
        ("id;mammalia;primates;hominidae;pan;troglodytes;chimpanzee", 0.5, False, [False]),
        ("id;mammalia;primates;cercopithecidae;papio;anubis;olive baboon", 0.9, False, []),
        ("id;mammalia;carnivora;felidae;panthera;pardus;leopard", 0.9, True, []),
        ("id;mammalia;carnivora;felidae;panthera;pardus;leopard", 0.5, False, [False]),
        ("id;mammalia;;;;;mammal", 0.9, False, [False]),
        ("id" + ";no cv result" * 6, 0.9, False, [False]),
    ],
)
def test_species_labels_in_both_formats(tmp_path, label, score, is_skipped, expected_is_ape):
    prediction = {"filepath": "a.jpg", "prediction": label, "prediction_score": score}
    speciesnet = {"predictions": [prediction | {"detections": [create_detection()]}]}
    detection = create_detection(classifications=[["7", score]])
    megadetector = {
        "classification_category_descriptions": {"7": label},
        "images": [{"file": "a.jpg", "detections": [detection]}],
    }
    for results in (speciesnet, megadetector):
        (match,) = match_results(tmp_path, results, "a.jpg").values()
        assert bool(match.skip_reason) == is_skipped
        assert [animal.is_ape for animal in match.animals] == expected_is_ape


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_paths_from_another_computer_match_only_their_own_camera(tmp_path, encoding):
    images = [
        {"file": r"D:\Survey\Ridge\DCIM\100MEDIA\A.JPG", "detections": []},
        {"file": r"D:\Survey\Ridge\DCIM\100MEDIA\B.JPG", "detections": []},
        {"file": r"D:\Survey\Ridge\DCIM\100MEDIA\C.JPG", "failure": "Failure image access"},
    ]
    names = [f"{trap}/DCIM/100MEDIA/{name}.jpg" for trap, name in (("ridge", "a"), ("river", "b"))]
    names.append("ridge/DCIM/100MEDIA/c.jpg")
    assert list(match_results(tmp_path, {"images": images}, *names, encoding=encoding)) == names[:1]


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ({"images": [{"file": "a.jpg", "detections": []}]}, "none of its paths"),
        ({"annotations": []}, "neither"),
        ({"images": [{"file": "a.jpg", "detections": [{"conf": 1}]}]}, "category"),
    ],
)
def test_ambiguous_or_invalid_results_are_refused(tmp_path, results, message):
    with pytest.raises(InputError, match=message):
        match_results(tmp_path, results, "ridge/a.jpg", "river/a.jpg")
