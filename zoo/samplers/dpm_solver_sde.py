"""The stochastic form of DPM-Solver++."""

from pydantic import PositiveInt
from torch import Tensor

from zoo.core.catalogue import register
from zoo.samplers.base import Noise, Sampler, Spacing, State
from zoo.schedules.base import GaussianSchedule


@register("sampler", "dpm_solver_sde", example={"steps": 4})
class DPMSolverSDE(Sampler):
    """SDE-DPM-Solver++(2M) of Lu et al. (2022): fresh noise at every step, with a second-order estimate of x_0.

    With h the step's rise in ln(signal/noise), and h' that of the step before,
    x_s = (noise_s/noise_t)·exp(−h)·x_t + signal_s·(1 − exp(−2h))·D + noise_s·sqrt(1 − exp(−2h))·z, where
    D = x̂_0 + (h/2h')·(x̂_0 − the x̂_0 before). The first and the last step are of first order.

    Args:
        steps: How many steps to visit; null visits all that it may.
        spacing: Visit steps evenly in t, in sqrt(t), or in the log signal-to-noise ratio.
        clip: Clip each estimate of x_0 to the range of the space: [−1, 1] for pixels.
    """

    def __init__(self, *, steps: PositiveInt | None = 20, spacing: Spacing = "uniform", clip: bool = False) -> None:
        super().__init__(steps=steps, spacing=spacing, clip=clip)

    def step(self, schedule: GaussianSchedule, now: State, s: int, before: State | None, noise: Noise) -> Tensor:
        def level(t: int) -> Tensor:
            return (schedule.signal[t] / schedule.noise[t]).log()  # −∞ without signal, which the limits below allow

        h = level(s) - level(now.t)
        x0 = now.x0
        if before is not None:
            x0 = x0 + float(h / (2 * (level(now.t) - level(before.t)))) * (now.x0 - before.x0)
        renewed = -(-2 * h).expm1()
        kept = schedule.noise[s] / schedule.noise[now.t] * (-h).exp()
        spread = schedule.noise[s] * renewed.sqrt()
        return float(kept) * now.x + float(schedule.signal[s] * renewed) * x0 + float(spread) * noise()
