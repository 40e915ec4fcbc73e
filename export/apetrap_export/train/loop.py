"""The seeded, resumable training loop shared by all networks."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from apetrap.console import track_progress
from apetrap.errors import InputError

_CHECKPOINT_INTERVAL_STEPS = 50
_WARM_UP_FRACTION = 0.04
_MIN_WARM_UP_STEPS = 20
_DECAY_FRACTION = 0.6


@dataclass(frozen=True)
class TrainingConfig:
    step_count: int
    batch_size: int
    seed: int
    checkpoint_path: Path


def select_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def train_network(
    network: torch.nn.Module,
    parameter_groups: list[dict[str, Any]],
    compute_loss: Callable[[int, np.random.Generator], torch.Tensor],
    config: TrainingConfig,
    data_digest: str,
) -> None:
    """Train with AdamW, resuming from `config.checkpoint_path` if it exists.

    Each step is seeded by (seed, step), so a resumed run reproduces an uninterrupted one.
    """
    optimiser = torch.optim.AdamW(parameter_groups, fused=True)
    peak_rates = [group["lr"] for group in optimiser.param_groups]
    fingerprint = [config.step_count, config.batch_size, config.seed, data_digest]
    path, first_step = config.checkpoint_path, 0
    if path.exists():
        checkpoint = load_checkpoint(path)
        if checkpoint["recipe"] != fingerprint:
            raise InputError(
                f"{path}: created with different images, --steps, --batch-size or --seed;"
                " delete it to restart, or choose another --out"
            )
        network.load_state_dict(checkpoint["network"])
        optimiser.load_state_dict(checkpoint["optimiser"])
        first_step = checkpoint["step"]

    network.train()
    recent_losses = deque[float](maxlen=20)
    with track_progress("training", config.step_count, initial=first_step) as progress:
        for step in range(first_step, config.step_count):
            rng = np.random.default_rng([config.seed, step])
            torch.manual_seed(int(rng.integers(2**63)))
            for group, peak_rate in zip(optimiser.param_groups, peak_rates, strict=True):
                group["lr"] = peak_rate * _compute_rate_factor(step, config.step_count)
            loss = compute_loss(step, rng)
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0)
            optimiser.step()
            recent_losses.append(loss.item())
            progress.set_postfix_str(f"loss {np.mean(recent_losses):.3f}", refresh=False)
            progress.update()
            if (step + 1) % _CHECKPOINT_INTERVAL_STEPS == 0 or step + 1 == config.step_count:
                state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
                _save_checkpoint(path, {**state, "recipe": fingerprint, "step": step + 1})
    network.eval()


def load_checkpoint(path: Path) -> dict[str, Any]:
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # the exception type depends on the kind of corruption
        raise InputError(f"{path}: not a readable training checkpoint") from error


def _save_checkpoint(path: Path, checkpoint: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_suffix(".partial")
    torch.save(checkpoint, temporary_path)
    temporary_path.replace(path)


def _compute_rate_factor(step: int, step_count: int) -> float:
    """Linear warm-up, a plateau, then linear decay to zero."""
    warm_up_steps = max(_WARM_UP_FRACTION * step_count, _MIN_WARM_UP_STEPS)
    return min((step + 1) / warm_up_steps, 1.0, (1 - step / step_count) / _DECAY_FRACTION)
