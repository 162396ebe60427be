"""The processes that share each batch under `torchrun`. Alone, a process is a group of one."""

import atexit
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from enum import Enum, auto
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

from iterdec.core.errors import InputError, TrainingError
from iterdec.models.devices import find_device

T = TypeVar("T")

PATIENCE = timedelta(hours=6)
"""The others wait while the leader reads data or validates. torchrun itself notices a death."""


class Message(Enum):
    COME = auto()
    DONE = auto()


@dataclass
class ProcessGroup:
    """Process 0 leads: it alone validates, and writes to the run's folder."""

    rank: int = 0
    size: int = 1
    _called: bool = False

    @classmethod
    def join(cls) -> "ProcessGroup":
        if not dist.is_available() or not dist.is_torchelastic_launched():
            return cls()
        if not dist.is_initialized():
            on_gpus = torch.cuda.is_available() and dist.is_nccl_available()
            if on_gpus:  # The run may yet be on the CPU, so too few GPUs are no error here.
                torch.cuda.set_device(find_device("cuda", may_share=True))
            dist.init_process_group("cpu:gloo,cuda:nccl" if on_gpus else "gloo", timeout=PATIENCE)
            atexit.register(dist.destroy_process_group)
        return cls(dist.get_rank(), dist.get_world_size())

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def work(self, lead: Callable[[], None], follow: Callable[[], None]) -> None:
        """The leader runs `lead`. The others run `follow` if it calls them, and wait for it."""
        if not self.leads:
            while self._hear() is Message.COME:
                follow()
            return
        try:
            lead()
        except Exception as error:
            if not self._called:  # From then on, they fail together.
                self._tell(error)
            raise
        self._tell(Message.DONE)

    def call(self) -> None:
        """Tell the others that the folder is ready to train in."""
        self._called = True
        self._tell(Message.COME)

    def by_leader(self, action: Callable[[], None]) -> None:
        """The others wait for it, and fail if it does."""
        replace(self, _called=False).work(action, follow=lambda: None)

    def from_leader(self, value: T) -> T:
        values = [value]
        if self.size > 1:
            dist.broadcast_object_list(values, src=0)
        return values[0]

    def share_weights(self, model: nn.Module) -> None:
        """Only the leader's model has studied, and a user's may start from unseeded numbers."""
        if self.size > 1:
            weights = {name: value.cpu() for name, value in model.state_dict().items()}
            model.load_state_dict(self.from_leader(weights))

    def total(self, *numbers: float) -> Sequence[float]:
        """Each number's sum over the group."""
        if self.size == 1:
            return numbers
        totals = torch.tensor(numbers, dtype=torch.float64)
        dist.all_reduce(totals)
        return totals.tolist()

    def add_gradients(self, parameters: Sequence[Tensor]) -> None:
        """Give each parameter the sum of the group's gradients, or none if no process has one."""
        if self.size == 1:
            return
        counts = self.total(*(value.grad is not None for value in parameters))
        used = [value for value, count in zip(parameters, counts, strict=True) if count]
        own = [torch.zeros_like(value) if value.grad is None else value.grad for value in used]
        flat = torch.cat([gradient.flatten() for gradient in own])
        dist.all_reduce(flat)
        for value, part in zip(used, flat.split([value.numel() for value in used]), strict=True):
            value.grad = part.view_as(value)

    def _tell(self, message: Message | Exception) -> None:
        if self.size == 1:
            return
        if not isinstance(message, Message | InputError | TrainingError | FloatingPointError):
            message = TrainingError(f"the leading process failed: {message}")  # It may not pickle.
        dist.broadcast_object_list([message], src=0)

    def _hear(self) -> Message:
        messages: list[Any] = [None]
        dist.broadcast_object_list(messages, src=0)
        if isinstance(messages[0], Exception):
            raise messages[0]
        return messages[0]
