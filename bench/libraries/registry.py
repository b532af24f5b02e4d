"""The table of PyTorch's versions of the nests, and what they share."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

Outputs = tuple[torch.Tensor, ...]
Function = Callable[..., Outputs]


@dataclass(frozen=True)
class Version:
    """`function` takes a nest's arguments, and returns those that it updated in place."""

    library: str
    function: Function
    # A graph hides Python's overhead, but cuSOLVER may wait for the device, which it forbids.
    fits_a_graph: bool


VERSIONS: dict[str, Version] = {}


def version(
    library: str, *nests: str, fits_a_graph: bool = True
) -> Callable[[Function], Function]:
    """Registers a function for `nests`; by default, for the nest of its own name."""

    def register(function: Function) -> Function:
        for nest in nests or [function.__name__.replace("_", "-")]:
            VERSIONS[nest] = Version(library, function, fits_a_graph)
        return function

    return register
