"""Measure naming and storage on sampled communities of individuals that a network never saw.

CACHE_PATH is an .npz file of embeddings. With --embedder, it is computed from the data first.
"""

from pathlib import Path

import click
import numpy as np

from apetrap.commands.options import PATH
from apetrap.console import print_table
from apetrap.errors import raise_error
from apetrap_export.commands.options import embedder_option
from apetrap_export.enrol.calibration import load_prior
from apetrap_export.enrol.neural import load_embedder
from apetrap_export.enrol.outcomes import OutcomeRates
from apetrap_export.evaluate.identity import communities
from benchmarks import DATA

_SCENARIOS = ((("ctai",), (5, 10, 18)), (("czoo",), (5, 6)), (communities.SITES, (27,)))
"""The sites, and the numbers of individuals to enrol. All other individuals are strangers."""


@click.command(help=__doc__)
@click.argument("cache_path", type=PATH)
@embedder_option
@click.option("--communities", "community_count", default=20, help="For each row.")
def main(cache_path: Path, embedder_path: Path | None, community_count: int) -> None:
    if embedder_path:
        cache = communities.EmbeddingCache.compute(DATA, load_embedder(embedder_path), raise_error)
        np.savez(cache_path, **cache._asdict())
    cache, prior, rows = communities.EmbeddingCache.load(cache_path), load_prior("whitening"), []
    for sites, individual_counts in _SCENARIOS:
        names = cache.list_names(sites)
        for individual_count in (count for count in individual_counts if count < len(names)):
            for face_count in communities.FACE_COUNTS:
                rng, outcomes = np.random.default_rng([1, individual_count]), []
                # Users who enrol a few photos rarely state their encounters.
                has_encounters = face_count == max(communities.FACE_COUNTS)
                for _ in range(community_count):
                    community = communities.sample_community(
                        cache, names, individual_count, face_count, rng
                    )
                    outcomes.append(
                        communities.measure_community(cache, community, has_encounters, prior)
                    )
                rates = [
                    communities.summarise_communities([getattr(rates, name) for rates in outcomes])
                    for name in OutcomeRates.__struct_fields__
                ]
                precision = OutcomeRates(*(rate.value for rate in rates)).precision
                cells = "+".join(sites), individual_count, face_count, *rates, f"{precision:.1%}"
                rows.append(list(map(str, cells)))
    header = "sites", "enrolled", "faces", *OutcomeRates.__struct_fields__, "names_right"
    print_table(header, rows)


if __name__ == "__main__":
    main()
