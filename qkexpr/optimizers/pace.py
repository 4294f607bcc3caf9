"""How far each step goes."""

import numpy as np

from qkexpr.arrays import Floats
from qkexpr.optimizers.matrices import Regularizer, direction
from qkexpr.optimizers.probe import Slopes


class FixedPace:
    """The published update, θ ← θ − η A⁻¹g."""

    def __init__(self, learning_rate: float, regularizer: Regularizer):
        self._rate, self._regularizer = learning_rate, regularizer

    def move(self, slopes: Slopes, speeds: Floats) -> Floats:
        gradient, rate = slopes.gradient.values, np.array(self._rate)
        return -rate * direction(gradient, slopes.matrix, self._regularizer, rate, speeds)


class AdaptivePace:
    def __init__(self, steps: int, regularizer: Regularizer):
        self._steps, self._regularizer = steps, regularizer
        self._done, self._velocity, self._square = 0, np.zeros(1), np.zeros(1)

    def move(self, slopes: Slopes, speeds: Floats) -> Floats:
        way = direction(
            slopes.gradient.values, slopes.matrix, self._regularizer, np.ones(1), speeds
        )
        way = way * speeds if slopes.matrix else way / speeds
        self._done += 1
        self._velocity = 0.8 * self._velocity + 0.2 * way
        self._square = (
            self._square + ((way**2).mean(axis=1, keepdims=True) - self._square) / self._done
        )
        fade = min(1, 2 * (1 - (self._done - 1) / self._steps))
        return -0.4 * fade * self._velocity / np.sqrt(self._square + 1e-300) / speeds
