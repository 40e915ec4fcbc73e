"""The purity of clusters, and the matching of namesakes, from cached embeddings of real faces."""

from pathlib import Path

import click
import numpy as np

from apetrap.arrays import Floats, Integers
from apetrap.commands.options import PATH
from apetrap.identity.scores import normalise_rows
from apetrap_camp.identification.clustering import cluster_embeddings
from apetrap_camp.identification.namesakes import is_same_ape
from apetrap_export.evaluate.identity.communities import EmbeddingCache, sample_community

COMMUNITY_COUNT, INDIVIDUAL_COUNT, TRACKS_PER_NAMESAKE = 30, 10, 5


def measure_purity(means: Floats, labels: Integers) -> str:
    clusters = cluster_embeddings(means, np.zeros((len(means),) * 2, bool))
    majority_counts = [np.bincount(labels[clusters == cluster]).max() for cluster in set(clusters)]
    return (
        f"{len(means)} tracks of {len(set(labels))} individuals in {len(majority_counts)}"
        f" clusters; purity {sum(majority_counts) / len(means):.1%}"
    )


def measure_namesakes(cache: EmbeddingCache, names: list[str], rng: np.random.Generator) -> str:
    """Give each ape's tracks the name of each enrolled individual in turn."""
    labels, matches = cache.labels, {True: list[bool](), False: list[bool]()}
    for _ in range(COMMUNITY_COUNT):
        gallery, tracks = sample_community(cache, names, INDIVIDUAL_COUNT, None, rng)
        enrolled = np.unique(labels[gallery])
        means = [cache.embeddings[gallery[labels[gallery] == label]].mean(0) for label in enrolled]
        track_labels = labels[[rows[0] for rows in tracks]]
        for label in np.unique(track_labels):
            indices = rng.permutation(np.flatnonzero(track_labels == label))[:TRACKS_PER_NAMESAKE]
            face = np.mean([cache.embeddings[tracks[index]].mean(0) for index in indices], 0)
            similarities = normalise_rows(np.array(means)) @ normalise_rows(face)
            for index, similarity in enumerate(similarities):
                peers = np.delete(similarities, index).tolist()
                matches[enrolled[index] == label].append(is_same_ape(similarity, peers))
    return f"matched: {np.mean(matches[True]):.0%} of one ape, {np.mean(matches[False]):.1%} of two"


@click.command()
@click.argument("cache_path", type=PATH)
@click.option("--site", default="ctai")
def main(cache_path: Path, site: str) -> None:
    cache, rng = EmbeddingCache.load(cache_path), np.random.default_rng(1)
    names = cache.list_names([site])
    tracks = sample_community(cache, names, 1, 1, rng).tracks
    means = np.array([cache.embeddings[rows].mean(0) for rows in tracks])
    print(measure_purity(means, cache.labels[[rows[0] for rows in tracks]]))
    print("Pairs of namesakes", measure_namesakes(cache, names, rng))


if __name__ == "__main__":
    main()
