"""The chance that an answer is right, fitted to how a model did on its validation examples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from iterdec.core.trace import Trace

PRIOR_MEAN, PRIOR_DEVIATION = np.array([1.0, 0.0]), np.array([0.5, 3.0])
"""Of the slope and the offset. They decide where validation has few answers, or no wrong one."""
LEAST_SLOPE = 0.05
SUREST = -1e-12


@dataclass(frozen=True)
class Scaling:
    """Platt's scaling of the least sure step, which unlike all steps does not fall with length."""

    slope: float = 1.0
    offset: float = 0.0
    most: float = 1.0
    """What so many answers, with so many of them right, can show at best."""

    def reliability(self, trace: Trace) -> float:
        if not trace.has_basis:
            return 0.0
        return min(float(_sigmoid(self.slope * _log_odds(trace) + self.offset)), self.most)


def fit_scaling(traces: Sequence[Trace], rights: Sequence[bool]) -> Scaling:
    halted = [pair for pair in zip(traces, rights, strict=True) if pair[0].status == "halted"]
    x = np.array([[_log_odds(trace), 1.0] for trace, _ in halted]).reshape(-1, 2)
    y, precision = np.array([right for _, right in halted], float), PRIOR_DEVIATION**-2

    def cost(weights: np.ndarray) -> float:
        prior = precision @ (weights - PRIOR_MEAN) ** 2 / 2
        return float(np.logaddexp(0, x @ weights).sum() - y @ x @ weights + prior)

    weights = np.zeros(2)
    for _ in range(50):  # Newton's method, with steps that are halved until they help.
        chances = _sigmoid(x @ weights)
        gradient = x.T @ (chances - y) + precision * (weights - PRIOR_MEAN)
        curvature = (x.T * chances * (1 - chances)) @ x + np.diag(precision)
        step = np.linalg.solve(curvature, gradient)
        weights = min((weights - step / 2**halvings for halvings in range(12)), key=cost)
    return Scaling(max(float(weights[0]), LEAST_SLOPE), float(weights[1]), _most(x[:, 0], y))


def _most(log_odds: np.ndarray, rights: np.ndarray) -> float:
    """Laplace's rule on the surest answers, of which it takes at least half."""
    counts = np.arange(len(rights) + 1)
    hits = np.concatenate([[0], rights[np.argsort(-log_odds, kind="stable")].cumsum()])
    return float(((hits + 1) / (counts + 2))[(len(rights) + 1) // 2 :].max())


def _log_odds(trace: Trace) -> float:
    score = min(SUREST, *(step.score for step in trace.steps))
    return score - math.log(-math.expm1(score))


def _sigmoid(values: np.ndarray | float) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -values))
