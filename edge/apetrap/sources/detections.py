"""Read a MegaDetector or SpeciesNet results file, and match its entries to media files."""

import codecs
import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from apetrap.errors import InputError

logger = logging.getLogger(__name__)

MAX_RESULTS_BYTES = 1_000_000_000
_MIN_FILTER_CONFIDENCE = 0.1  # Low, because a skipped ape costs more than a processed blank.
_MIN_BOX_CONFIDENCE = 0.2  # MegaDetector's typical threshold.
_MIN_SPECIES_SCORE = 0.8
_APE_PATTERN = re.compile(r"chimpanzee|bonobo|gorilla|orang-?utan|\b(pan|pongo)\b", re.IGNORECASE)
_APE_TAXON = ("mammalia", "primates", "hominidae")

FractionalBox = tuple[float, float, float, float]


class AnimalBox(msgspec.Struct, frozen=True):
    box: FractionalBox
    """Left, top, width and height, as fractions of the frame."""
    frame_index: int
    is_ape: bool
    """A species classifier named a great ape."""


class FileDetections(msgspec.Struct, frozen=True):
    animals: tuple[AnimalBox, ...]
    """Those that may be apes."""
    skip_reason: str | None
    has_person: bool


class _Detection(msgspec.Struct):
    category: str | int
    conf: float
    bbox: FractionalBox
    frame_number: int = 0
    classifications: list[tuple[str | int, float]] | None = None


class _Entry(msgspec.Struct):
    file: str = ""  # MegaDetector
    filepath: str = ""  # SpeciesNet
    detections: list[_Detection] | None = None  # None if the detector failed or did not run.
    prediction: str = ""
    prediction_score: float = 0.0


class _Results(msgspec.Struct):
    images: list[_Entry] | None = None
    predictions: list[_Entry] | None = None
    detection_categories: dict[str, str] = msgspec.field(
        default_factory=lambda: {"1": "animal", "2": "person", "3": "vehicle"}
    )
    classification_categories: dict[str, str] = {}
    classification_category_descriptions: dict[str, str] = {}


def match_detections(results_path: Path, media_paths: Sequence[Path]) -> dict[Path, FileDetections]:
    """Omit the media files that have no entry, a failed entry or an ambiguous one."""
    results = _read_results(results_path)
    entries = results.images or results.predictions or []
    pairs = list(_match_entries(entries, media_paths))
    if media_paths and not pairs:
        example = f", such as {entries[0].file or entries[0].filepath!r}" if entries else ""
        raise InputError(f"{results_path}: none of its paths{example} identifies a file to process")
    matches = {
        path: _convert_entry(entry, results)
        for path, entry in pairs
        if entry.detections is not None
    }
    if unmatched_count := len(media_paths) - len(matches):
        logger.warning(
            "%s: has no result for %d of %d files, which are processed without it",
            *(results_path, unmatched_count, len(media_paths)),
        )
    return matches


def _read_results(path: Path) -> _Results:
    if path.stat().st_size > MAX_RESULTS_BYTES:
        raise InputError(f"{path}: exceeds the limit of {MAX_RESULTS_BYTES // 10**9} GB")
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    try:
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            data = data.decode("utf-16").encode()
        results = msgspec.json.decode(data, type=_Results, strict=False)
        if results.images is None and results.predictions is None:
            raise ValueError('it has neither "images" nor "predictions"')
    except (msgspec.DecodeError, ValueError) as error:
        raise InputError(f"{path}: not a MegaDetector or SpeciesNet file: {error}") from error
    return results


def _match_entries(
    entries: Sequence[_Entry], media_paths: Sequence[Path]
) -> Iterator[tuple[Path, _Entry]]:
    """Pair a file and an entry by a path suffix that is unique on both sides.

    Results are often made on another computer, so the roots may differ. But cameras repeat file
    names: unless the suffix is the entry's whole path, it must reach above the DCIM directories.
    """
    entry_paths = [_split_path(entry.file or entry.filepath) for entry in entries]
    file_paths = [_split_path(str(path.absolute())) for path in media_paths]
    entry_indices, file_indices = _index_suffixes(entry_paths), _index_suffixes(file_paths)
    for path, parts in zip(media_paths, file_paths, strict=True):
        suffixes = (parts[start:] for start in range(len(parts)))
        suffix = next((suffix for suffix in suffixes if suffix in entry_indices), None)
        if suffix and len(entry_indices[suffix]) == len(file_indices[suffix]) == 1:
            (index,) = entry_indices[suffix]
            has_site = not all(re.fullmatch(r"dcim|\d{3}\w{5}", part) for part in suffix[:-1])
            if has_site or suffix == entry_paths[index]:
                yield path, entries[index]


def _split_path(path: str) -> tuple[str, ...]:
    parts = re.split(r"[\\/]", unicodedata.normalize("NFC", path).casefold())
    return tuple(part for part in parts if part not in ("", ".", ".."))


def _index_suffixes(paths: Sequence[tuple[str, ...]]) -> dict[tuple[str, ...], list[int]]:
    indices = defaultdict(list)
    for index, parts in enumerate(paths):
        for start in range(len(parts)):
            indices[parts[start:]].append(index)
    return indices


def _convert_entry(entry: _Entry, results: _Results) -> FileDetections:
    detections = sorted(entry.detections or [], key=lambda detection: -detection.conf)
    animals, has_person, has_primate, reason = [], False, False, "no animal"
    for detection in detections:
        category = results.detection_categories.get(str(detection.category), "").lower()
        if detection.conf < _MIN_FILTER_CONFIDENCE or category == "vehicle":
            continue
        if category in ("person", "human"):
            has_person |= detection.conf >= _MIN_BOX_CONFIDENCE
            continue
        label = _get_label(detection, entry, results, is_first=detection is detections[0])
        is_ape = bool(_APE_PATTERN.search(f"{category};{label}"))
        # SpeciesNet's labels are "id;class;order;family;genus;species;common name".
        taxon = tuple(filter(None, label.lower().split(";")[1:4]))
        # Classifiers confuse apes with monkeys, so every primate is searched for faces.
        if is_ape or taxon[:2] == _APE_TAXON[: len(taxon[:2])]:
            has_primate = True
            is_possible = is_ape or taxon == _APE_TAXON[: len(taxon)]
            if is_possible and detection.conf >= _MIN_BOX_CONFIDENCE:
                animals.append(AnimalBox(detection.bbox, detection.frame_number, is_ape))
        else:
            reason = "no primate"
    skip_reason = None if has_primate else f"{reason}, according to the results file"
    return FileDetections(tuple(animals), skip_reason, has_person)


def _get_label(detection: _Detection, entry: _Entry, results: _Results, is_first: bool) -> str:
    """Return a confident species label, or an empty string."""
    if detection.classifications:
        key, score = max(detection.classifications, key=lambda pair: pair[1])
        name = results.classification_categories.get(str(key), "")
        label = results.classification_category_descriptions.get(str(key), name)
    else:  # SpeciesNet classifies only an image's most confident box.
        label, score = entry.prediction, entry.prediction_score if is_first else 0.0
    return label if score >= _MIN_SPECIES_SCORE and "no cv result" not in label else ""
