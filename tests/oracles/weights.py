"""Gives a literal transcription its own copy of a network's weights."""


def copied(network):
    """Parameters by name, in PyTorch's default memory layout."""
    return {name: value.detach().contiguous().clone().requires_grad_() for name, value in network.named_parameters()}
