"""What Gaussian diffusion offers its losses. A row is an image or, for motions, a frame."""

from typing import Any

from torch import Tensor

from zoo.architectures.sequences import Layout
from zoo.schedules.base import Prediction, mixture
from zoo.systems.tensors import Tensors, published


class DiffusionTensors(Tensors[Any]):
    @published
    def x0(self) -> Tensor:
        """The clean data in the system's space: images (N, C, H, W), or packed frames (S, W)."""
        return self._read[0]

    @published
    def t(self) -> Tensor:
        """The time of each row, from 1 to T."""
        layout = self._read[1]
        return self._t if layout is None else self._t[layout.owner]

    @published
    def noise(self) -> Tensor:
        """The standard normal noise ε."""
        x0, layout = self._read
        if layout is None:
            return self.draws.normal("noise", *x0.shape[1:])
        return layout.pack(self.draws.normal("noise", self.system.max_frames, *x0.shape[1:]))

    @published
    def xt(self) -> Tensor:
        """The noisy data, signal·x_0 + noise·ε."""
        signal, noise = self._coefficients
        return signal * self.x0 + noise * self.noise

    @published
    def v(self) -> Tensor:
        """(signal·ε − noise·x_0)/sqrt(signal² + noise²)."""
        return self._true("v")

    @published
    def flow(self) -> Tensor:
        """The velocity of rectified flow, ε − x_0."""
        return self._true("flow")

    @published
    def snr(self) -> Tensor:
        """The signal-to-noise ratio signal²/noise² of each row, shaped to multiply x_0."""
        signal, noise = self._coefficients
        return (signal / noise) ** 2

    @published
    def deviation(self) -> Tensor:
        """σ_data, the space's standard deviation."""
        return self.x0.new_full((), self.system.space.deviation)

    @published
    def predicted_noise(self) -> Tensor:
        """The network's output as an estimate of ε."""
        return self._predicted("noise")

    @published
    def predicted_x0(self) -> Tensor:
        """The network's output as an estimate of x_0, unclipped."""
        return self._predicted("x0")

    @published
    def predicted_v(self) -> Tensor:
        """The network's output as an estimate of v."""
        return self._predicted("v")

    @published
    def predicted_flow(self) -> Tensor:
        """The network's output as an estimate of the velocity."""
        return self._predicted("flow")

    @published
    def _read(self) -> tuple[Tensor, Layout | None]:
        x0, layout = self.system.space.read(self.batch)
        return x0, layout

    @published
    def _t(self) -> Tensor:
        t: Tensor = self.system.times(self.system.schedule, self.draws)
        return t

    @published
    def _coefficients(self) -> tuple[Tensor, Tensor]:
        signal, noise = self.system.schedule.coefficients(self.t, self.x0)
        return signal, noise

    @published
    def _output(self) -> Tensor:
        conditioner, condition = self.system.conditioner, self.system.embedded(self.batch)
        if condition is not None:
            condition = conditioner.hide(condition, conditioner.hidden(self.draws))
        output: Tensor = self.system.predict(self.xt, self._t, condition, self._read[1])
        return output

    def _true(self, target: Prediction) -> Tensor:
        a, b = mixture(target, *self._coefficients, self.system.space.deviation)
        return a * self.x0 + b * self.noise

    def _predicted(self, target: Prediction) -> Tensor:
        converted: Tensor = self.system.converted(self._output, target, self.xt, self.t)
        return converted
