"""Rotations, as matrices that act on column vectors."""

import torch
import torch.nn.functional as F
from torch import Tensor


def turned(points: Tensor, angle: Tensor) -> Tensor:
    """Points (..., 3) rotated about +Y, which takes +Z towards +X: a turn to the left. `angle` broadcasts to (...)."""
    x, y, z = points.unbind(-1)
    cos, sin = angle.cos(), angle.sin()
    return torch.stack(torch.broadcast_tensors(x * cos + z * sin, y, z * cos - x * sin), -1)


def yaw(angle: Tensor) -> Tensor:
    """The matrices (..., 3, 3) of `turned`."""
    return turned(torch.eye(3).to(angle), angle[..., None]).mT


def about(axis: Tensor, angle: Tensor) -> Tensor:
    """The rotations (..., 3, 3) by angles (...) about unit axes (..., 3), by Rodrigues' formula."""
    identity, angle = torch.eye(3).to(angle), angle[..., None, None]
    cross = torch.linalg.cross(*torch.broadcast_tensors(identity, axis[..., None, :]))
    rotation: Tensor = identity + angle.sin() * cross + (1 - angle.cos()) * cross @ cross
    return rotation


def rotated(rotation: Tensor, points: Tensor) -> Tensor:
    return (rotation @ points[..., None])[..., 0]


def wrapped(angle: Tensor) -> Tensor:
    """The same angle on [−π, π)."""
    return (angle + torch.pi) % (2 * torch.pi) - torch.pi


def arc(start: Tensor, end: Tensor) -> Tensor:
    """The shortest rotations (..., 3, 3) from one direction (..., 3) to another; none if either is zero."""
    start, end = torch.broadcast_tensors(F.normalize(start, dim=-1), F.normalize(end, dim=-1))
    start = torch.where(start.any(-1, keepdim=True), start, end)
    halfway = start + end
    # Opposite directions have a whole circle of halfway points.
    any_side = torch.linalg.cross(start, F.one_hot(start.abs().argmin(-1), 3).to(start))
    halfway = F.normalize(torch.where(halfway.norm(dim=-1, keepdim=True) < 1e-6, any_side, halfway), dim=-1)
    return _reflection(halfway) @ _reflection(start)


def _reflection(normal: Tensor) -> Tensor:
    return torch.eye(3).to(normal) - 2 * normal[..., :, None] * normal[..., None, :]
