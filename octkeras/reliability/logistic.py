"""Multinomial logistic regression that takes partial labels."""

import numpy as np
from scipy import optimize, special

BIAS_PENALTY = 1e-3  # keeps a class that has no row from sinking without end


def fit_logistic(
    vectors: np.ndarray,
    allowed: np.ndarray,
    weights: np.ndarray,
    penalty: float,
    offsets: np.ndarray | float = 0.0,
) -> list[np.ndarray]:
    """The kernel and bias that make each row's `allowed` classes most likely.

    Args:
        weights: Of each row.
        penalty: On the kernel's squared length, once the vectors have a variance of 1 on average.
        offsets: Logits to which the result's are added.
    """
    mean = vectors.mean(axis=0)
    scale = float((vectors - mean).std()) or 1.0
    x = np.column_stack([(vectors - mean) / scale, np.ones(len(vectors))]).astype(np.float32)
    weights = weights / weights.sum()
    penalties = np.append(np.full(len(mean), penalty), BIAS_PENALTY)[:, None]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        kernel = flat.reshape(x.shape[1], -1)
        log_p = special.log_softmax((x @ kernel.astype(np.float32)).astype(float) + offsets, axis=1)
        own = np.where(allowed, log_p, -np.inf)
        joint = special.logsumexp(own, axis=1, keepdims=True)
        slopes = (np.exp(log_p) - np.exp(own - joint)) * weights[:, None]
        gradient = x.T @ slopes.astype(np.float32) + 2 * penalties * kernel
        return -weights @ joint[:, 0] + np.sum(penalties * kernel**2), gradient.ravel()

    start = np.zeros(x.shape[1] * allowed.shape[1])
    best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 200})
    kernel = best.x.reshape(x.shape[1], -1)
    return [kernel[:-1] / scale, kernel[-1] - mean @ kernel[:-1] / scale]
