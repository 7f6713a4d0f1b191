"""Gradient descent, on a GPU where there is one."""

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spkstream.nn.layers import Weights

LEARNING_RATE, WARMUP_STEPS, DECAY_SHARE = 3e-3, 50, 0.8
LOG_COUNT = 8
Losses = Callable[[Weights], Tensor]
"""Draws a new batch at each call."""
log = logging.getLogger(__name__)


class Schedule(NamedTuple):
    step_count: int
    learning_rate: float


def select_device() -> None:
    """Create all later tensors on the GPU, if there is one."""
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high")
    if torch.cuda.is_available():
        torch.set_default_device("cuda")


def upload_array(array: np.ndarray) -> Tensor:
    return torch.tensor(array)


def run_gru(weights: Weights, inputs: Tensor) -> Tensor:
    """`layers.step_gru` over (steps, count, features), from a zero state, in one fused call."""
    names = "gru_input", "gru_state"
    parameters = [weights[name].T.contiguous() for name in names]
    parameters += [weights[name + "_bias"] for name in names]
    state = inputs.new_zeros(1, inputs.shape[1], len(weights["gru_state"]))
    with warnings.catch_warnings(action="ignore"):  # cuDNN prefers one flat parameter buffer
        return torch.gru(inputs, state, parameters, True, 1, 0.0, True, False, False)[0]


def initialise_weights(shapes: Mapping[str, tuple[int, int]]) -> dict[str, Tensor]:
    weights = {}
    for layer, shape in shapes.items():
        weights[layer] = torch.randn(shape) * (3 * shape[0]) ** -0.5
        weights[layer + "_bias"] = torch.zeros(shape[1])
    return {name: tensor.requires_grad_() for name, tensor in weights.items()}


def optimise_weights(
    weights: Weights,
    optimisers: Sequence[torch.optim.Optimizer],
    compute_losses: Losses,
    schedule: Schedule,
    validate: Losses,
) -> None:
    """Minimise the sum of `compute_losses`. `validate` uses other data, for the log only."""
    step_count, recent_losses = schedule.step_count, []
    for step in range(1, step_count + 1):
        losses = compute_losses(weights)
        losses.sum().backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1)
        factor = min(step / WARMUP_STEPS, 1, (step_count + 1 - step) / (step_count * DECAY_SHARE))
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = schedule.learning_rate * factor
            optimiser.step()
            if step < step_count:
                optimiser.zero_grad()
        recent_losses.append(losses.detach())
        if step == 1 or step % max(1, step_count // LOG_COUNT) == 0:
            with torch.no_grad(), torch.random.fork_rng():
                torch.manual_seed(1)
                held_back = validate(weights).cpu().numpy().round(3)
            mean = torch.stack(recent_losses).mean(0).cpu().numpy().round(3)
            log.info("step %d of %d: losses %s, validation %s", step, step_count, mean, held_back)
            recent_losses.clear()


def train_model(
    shapes: Mapping[str, tuple[int, int]],
    compute_losses: Losses,
    step_count: int,
    *,
    weight_decay: float,
    validate: Losses,
) -> dict[str, np.ndarray]:
    """Train a small network from random weights. Returns those that it uses, as float16."""
    weights = initialise_weights(shapes)
    matrices, biases = ([w for w in weights.values() if w.ndim == ndim] for ndim in (2, 1))
    muon = torch.optim.Muon(matrices, weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw")
    optimisers, schedule = (muon, torch.optim.Adam(biases)), Schedule(step_count, LEARNING_RATE)
    optimise_weights(weights, optimisers, compute_losses, schedule, validate)
    return {
        name: tensor.detach().half().cpu().numpy()
        for name, tensor in weights.items()
        if tensor.grad is not None
    }
