"""The peer for uncertainty: each draw and policy valued in turn with scipy.sparse.

It is handed every draw's arrays ready-made, builds one matrix for each distinct period of a draw, and
shares those and the tails' factorisations between policies.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve


def values(dest, draws, policies):
    """[draws, policies], where each policy is its rows of features, the last of which hold."""
    moves, states = dest.shape
    indices, pointers = dest.T.ravel(), np.arange(0, dest.size + 1, moves)
    identity = sparse.identity(states, format="csr")
    keyed = [[(row.tobytes(), row) for row in rows] for rows in policies]
    found = []
    for log_rate, slope, households, discount, bill, kept, cost in draws:
        periods, tails = {}, {}
        for rows in keyed:
            for key, z in rows:
                if key not in periods:
                    weights = np.exp(log_rate + slope @ z[: slope.shape[-1]])
                    chances = (discount * weights / weights.sum(axis=0)).T.ravel()
                    matrix = sparse.csr_array((chances, indices, pointers), (states, states))
                    periods[key] = matrix, z[bill] * kept - cost
            last = rows[-1][0]
            if last not in tails:
                tails[last] = spsolve(identity - periods[last][0], periods[last][1])
            alpha = tails[last]
            for key, _ in reversed(rows[:-1]):
                matrix, takings = periods[key]
                alpha = takings + matrix @ alpha
            found.append(households @ alpha)
    return np.reshape(found, (-1, len(policies)))
