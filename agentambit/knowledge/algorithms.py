"""PageRank and communities, from scikit-network."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_matrix
from sknetwork.clustering import Louvain
from sknetwork.ranking import PageRank

_TERMS = 80  # what is left of the series after these is under 0.85 ** 80, or 2e-6


def analyse(
    size: int, sources: Sequence[int], targets: Sequence[int]
) -> tuple[list[float], list[int]]:
    """Each node's PageRank, and its community, numbered from the largest. Runs are repeatable."""
    if not sources:
        return [1 / size] * size, list(range(size))
    links = csr_matrix((np.ones(len(sources)), (sources, targets)), shape=(size, size))
    # The default solver restarts more often at nodes with no way out, which inflates them.
    scores = PageRank(solver="RH", n_iter=_TERMS).fit_predict(links)
    louvain = Louvain(return_probs=False, return_aggregate=False)
    return scores.tolist(), louvain.fit_predict(links + links.T).tolist()
