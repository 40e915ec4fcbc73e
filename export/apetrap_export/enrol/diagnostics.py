"""Estimate an enrolment's accuracy, and find sparse individuals and probable label errors."""

from collections import Counter
from dataclasses import dataclass

import msgspec
import numpy as np
from msgspec.structs import astuple

from apetrap.identity.gallery import NeuralClassifier
from apetrap.identity.scores import normalise_rows, sum_rows_by_label
from apetrap_export.datasets.faces import LabelledFace
from apetrap_export.enrol.calibration import PRIOR_WEIGHT_TRACKS
from apetrap_export.enrol.cross_validation import count_tracks
from apetrap_export.enrol.enrolment import Enrolment
from apetrap_export.enrol.outcomes import OutcomeRates, measure_outcomes

_RECOMMENDED_FACE_COUNT = 5
_MISLABEL_MARGIN = 0.2
_MISLABEL_SIMILARITY = 0.4
_DUPLICATE_SIMILARITY = 0.6


class AccuracyEstimate(msgspec.Struct, frozen=True):
    """Fractions of enrolled individuals' tracks, except for `false_accept_rate`."""

    track_count: int = msgspec.field(name="tracks")
    """The gallery's own held-out tracks. With few, the rates lean on other communities'."""
    rank_1: float
    true_accept_rate: float = msgspec.field(name="named_rightly")
    false_accept_rate: float | None = msgspec.field(name="strangers_named")
    storage_rate: float = msgspec.field(name="stored")
    misidentification_rate: float = msgspec.field(name="named_wrongly")


@dataclass(frozen=True)
class EnrolmentDiagnostics:
    accuracy: AccuracyEstimate | None
    undersampled: dict[str, str]
    """The reason, by name, why an individual needs more photos."""
    label_errors: list[tuple[LabelledFace, str]]
    """Faces much closer to another individual's centroid, with that individual's name."""
    duplicate_names: list[tuple[str, str]]


def diagnose_enrolment(enrolment: Enrolment) -> EnrolmentDiagnostics:
    return EnrolmentDiagnostics(
        _estimate_accuracy(enrolment), _find_undersampled(enrolment), *_find_label_errors(enrolment)
    )


def _estimate_accuracy(enrolment: Enrolment) -> AccuracyEstimate | None:
    """Average the gallery's trials with the prior's outcomes at the same numbers of faces."""
    recogniser, outcomes = enrolment.recogniser, enrolment.prior.outcomes
    trials = [] if outcomes and enrolment.optimism_reason else enrolment.trials
    track_count = count_tracks(trials, is_unknown=False)
    measured = measure_outcomes(trials, recogniser.weighting, recogniser.calibration)
    rates = np.array(astuple(measured))
    if outcomes:
        log_face_counts = np.log(np.bincount(enrolment.labels))
        prior_rates = np.array(
            [
                np.interp(log_face_counts, np.log(list(outcomes)), column).mean()
                for column in zip(*map(astuple, outcomes.values()), strict=True)
            ]
        )
        weight = track_count / (track_count + PRIOR_WEIGHT_TRACKS)
        rates = prior_rates + weight * np.nan_to_num(rates - prior_rates)
    elif not track_count:
        return None
    expected = OutcomeRates(*rates.tolist())
    return AccuracyEstimate(
        track_count,
        expected.rank_1,
        expected.named_rightly,
        None if np.isnan(expected.strangers_named) else expected.strangers_named,
        expected.stored,
        expected.named_wrongly,
    )


def _find_undersampled(enrolment: Enrolment) -> dict[str, str]:
    face_counts = np.bincount(enrolment.labels)
    encounters = set(zip(enrolment.labels, enrolment.encounter_ids, strict=True))
    encounter_counts = Counter(label for label, _ in encounters)
    reasons = {}
    for label, name in enumerate(enrolment.recogniser.names):
        if face_counts[label] < _RECOMMENDED_FACE_COUNT:
            reasons[name] = f"only {face_counts[label]}"
        elif encounter_counts[label] == 1:
            reasons[name] = "one encounter"
    return reasons


def _find_label_errors(
    enrolment: Enrolment,
) -> tuple[list[tuple[LabelledFace, str]], list[tuple[str, str]]]:
    """Return the probably mislabelled faces, and the name pairs with similar centroids."""
    classifier, names = enrolment.recogniser.classifier, enrolment.recogniser.names
    if not isinstance(classifier, NeuralClassifier) or len(names) < 2:
        return [], []
    embeddings, labels = classifier.embeddings, enrolment.labels
    sums = sum_rows_by_label(embeddings, labels)
    centroids = normalise_rows(sums)
    pairs = np.argwhere(np.triu(centroids @ centroids.T, 1) > _DUPLICATE_SIMILARITY).tolist()

    genuine_scores = (embeddings * normalise_rows(sums[labels] - embeddings)).sum(1)
    impostor_scores = embeddings @ centroids.T
    impostor_scores[np.arange(len(labels)), labels] = -1
    top_scores = impostor_scores.max(1)
    is_candidate = (np.bincount(labels)[labels] > 1) & (top_scores > _MISLABEL_SIMILARITY)
    margins = np.where(is_candidate, top_scores - genuine_scores, 0)
    label_errors = [
        (enrolment.faces[index], names[impostor_scores[index].argmax()])
        for index in np.argsort(-margins)[: np.count_nonzero(margins > _MISLABEL_MARGIN)]
    ]
    return label_errors, [(names[first], names[second]) for first, second in pairs]
