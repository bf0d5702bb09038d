"""Estimate batch-norm statistics afresh, whatever decay the config gives them."""

from __future__ import annotations

from typing import Callable

import numpy as np

from .warm_model import State, WarmModel


def reestimate(
    warm: WarmModel, weights: State, initial: State, step: Callable[[], object], steps: int
) -> None:
    """Leave the model with `weights`, and with the statistics of `steps` batches through them.

    From zero, a moving average with decay d holds (1 - d^n) times a weighted mean of its n
    inputs, so dividing by that removes the lag (as in Adam's bias correction). The training
    graph does the work, at rate zero, so nothing more is traced.
    """
    position = {id(variable): index for index, variable in enumerate(warm.weights)}
    layers = [
        layer
        for layer in warm.model.submodules
        if id(getattr(layer, "moving_mean", None)) in position
        # A layer whose statistics never moved is frozen, and trains on them as they are.
        and not np.array_equal(*(s[position[id(layer.moving_mean)]] for s in (weights, initial)))
    ]
    warm.restore(warm.at_rest(weights))
    if not layers:
        return
    for layer in layers:
        for statistic in (layer.moving_mean, layer.moving_variance):
            statistic.assign(np.zeros(statistic.shape, np.float32))
    for _ in range(steps):
        step()
    for layer in layers:
        for statistic in (layer.moving_mean, layer.moving_variance):
            statistic.assign(statistic.numpy() / (1.0 - float(layer.momentum) ** steps))
