"""PyTorch's process-wide settings, as the zoo needs them while it works. The host program then gets its own back."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import wraps
from threading import Lock
from typing import Any

import torch

Setting = Callable[[], AbstractContextManager[None]]


def _shared_by_threads(setting: Setting) -> Setting:
    """The first to enter makes the change, and the last to leave undoes it."""
    lock, undo, users = Lock(), ExitStack(), 0

    @wraps(setting)
    @contextmanager
    def shared() -> Iterator[None]:
        nonlocal users
        with lock:
            if not users:
                undo.enter_context(setting())
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if not users:
                    undo.close()

    return shared


@_shared_by_threads
@contextmanager
def float32_by_default() -> Iterator[None]:
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        if dtype is not torch.float32:  # or this would undo what another thread has chosen meanwhile
            torch.set_default_dtype(dtype)


@contextmanager
def usual_defaults() -> Iterator[None]:
    """New tensors are float32 and on the CPU, unless they say otherwise."""
    # A device context slows every operation, so it is entered only where needed.
    on_cpu = nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")
    with float32_by_default(), on_cpu:
        yield


@_shared_by_threads
@contextmanager
def true_fp32() -> Iterator[None]:
    """Products, convolutions and recurrent layers in float32 round through neither TF32 nor bf16, on any device."""
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    # A switch that is unset reads as its parent. With parents first, it is never written, and so stays unset.
    switches = [backends, cudnn, backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn]
    with ExitStack() as undo:
        for switch in switches:
            if switch.fp32_precision != "ieee":
                undo.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
                switch.fp32_precision = "ieee"
        yield
