"""Under torch.distributed, a batch is spread over the ranks, and whatever belongs to the whole batch is shared."""

import torch
from torch import Tensor, distributed


def count() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def total(value: Tensor) -> Tensor:
    """The sum over the ranks, with no gradient."""
    distributed.all_reduce(value := value.detach().clone())
    return value


def remember(memory: Tensor, index: Tensor, values: Tensor, shared: bool) -> None:
    """Write `memory[index] = values`. If `shared`, every rank writes every rank's rows, in one order."""
    updates = [(index, values)]
    if shared:
        updates *= count()
        distributed.all_gather_object(updates, (index.cpu(), values.cpu()))
    with torch.no_grad():
        for rows, new in updates:
            memory[rows.to(memory.device)] = new.to(memory)
