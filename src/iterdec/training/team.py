"""The processes that share each batch under `torchrun`. Alone, a process is a team of one."""

import atexit
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor

from iterdec.errors import InputError

PATIENCE = timedelta(hours=6)
"""The others wait while the leader reads data or validates. torchrun itself notices a death."""


@dataclass
class Team:
    """Process 0 leads: it alone validates, and writes to the run's folder."""

    rank: int = 0
    size: int = 1
    _called: bool = False

    @classmethod
    def join(cls) -> "Team":
        if not dist.is_available() or not dist.is_torchelastic_launched():
            return cls()
        if not dist.is_initialized():
            on_gpus = torch.cuda.is_available() and dist.is_nccl_available()
            if on_gpus:
                torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
            dist.init_process_group("cpu:gloo,cuda:nccl" if on_gpus else "gloo", timeout=PATIENCE)
            atexit.register(dist.destroy_process_group)
        return cls(dist.get_rank(), dist.get_world_size())

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def work(self, lead: Callable[[], None], follow: Callable[[], None]) -> None:
        """The leader runs `lead`. The others run `follow` if it calls them, and wait for it."""
        if not self.leads:
            while (word := self._pass_on(None)) is True:
                follow()
            if word:
                raise InputError(str(word))
            return
        try:
            lead()
        except InputError as error:
            if not self._called:
                self._pass_on(str(error))
            raise
        self._pass_on(None)

    def call(self) -> None:
        """Tell the others that the folder is ready to train in."""
        self._called = True
        self._pass_on(True)

    def total(self, *numbers: float) -> Sequence[float]:
        """Each number's sum over the team."""
        if self.size == 1:
            return numbers
        totals = torch.tensor(numbers, dtype=torch.float64)
        dist.all_reduce(totals)
        return totals.tolist()

    def add_gradients(self, parameters: Sequence[Tensor]) -> None:
        """Give each parameter the sum of the team's gradients, or none if no process has one."""
        if self.size == 1:
            return
        counts = self.total(*(value.grad is not None for value in parameters))
        used = [value for value, count in zip(parameters, counts, strict=True) if count]
        own = [torch.zeros_like(value) if value.grad is None else value.grad for value in used]
        flat = torch.cat([gradient.flatten() for gradient in own])
        dist.all_reduce(flat)
        for value, part in zip(used, flat.split([value.numel() for value in used]), strict=True):
            value.grad = part.view_as(value)

    def _pass_on(self, word: bool | str | None) -> bool | str | None:
        """The leader's word, in every process."""
        words = [word]
        if self.size > 1:
            dist.broadcast_object_list(words, src=0)
        return words[0]
