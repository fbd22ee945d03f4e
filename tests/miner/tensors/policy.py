"""Solves the toy family in bfloat16, with chunks from a batch."""

import torch

from kinitro.miner import Action

torch.set_grad_enabled(False)
GAIN = torch.nn.Parameter(torch.tensor([0.25, 0.25], dtype=torch.bfloat16))


def act_batch(observations, episodes):
    assert not torch.is_grad_enabled()
    offsets = torch.tensor([obs.proprio["offset"] for obs in observations], dtype=torch.bfloat16)
    chunks = (offsets * GAIN)[..., None]
    return [[Action.from_array(row, {"move": 1}) for row in chunk] for chunk in chunks]
