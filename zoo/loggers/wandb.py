"""Weights & Biases."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from zoo.core.catalogue import register
from zoo.loggers.base import LoggedRun, Logger


@register("logger", "wandb", example={"mode": "offline"})
class WeightsAndBiases(Logger):
    """A Weights & Biases run, under one id across resumes, in the group of its study.

    Args:
        project: The project; null follows WANDB_PROJECT.
        entity: The user or team; null follows WANDB_ENTITY, or the login.
        mode: "offline" keeps the run in its folder, for `wandb sync`; null follows WANDB_MODE.
        tags: Labels for the run.
    """

    extra = "wandb"

    def __init__(
        self,
        *,
        project: str | None = None,
        entity: str | None = None,
        mode: Literal["online", "offline"] | None = None,
        tags: tuple[str, ...] = (),
    ) -> None:
        self.project, self.entity, self.mode, self.tags = project, entity, mode, tags

    def open(self, run: LoggedRun) -> None:
        import wandb

        offline = (self.mode or wandb.setup().settings.mode) in ("offline", "dryrun")
        if offline:  # such a run cannot be resumed, so the whole of it is written again
            for earlier in run.folder.glob("wandb/offline-run-*"):
                shutil.rmtree(earlier)
        self._run = wandb.init(
            id=run.id,
            name=run.name,
            group=run.group,
            config=dict(run.spec),
            dir=run.folder,
            project=self.project,
            entity=self.entity,
            mode=self.mode,
            tags=self.tags or None,
            resume=None if offline else "allow",
            reinit="create_new",  # leaves alone a run that the caller has open
            settings=wandb.Settings(console="off"),
        )
        self._first = self._run.step

    def write(self, step: int, values: Mapping[str, float], previews: Mapping[str, Path]) -> None:
        import wandb

        if step >= self._first:
            media = {
                name: wandb.Video(str(path), format="gif") if path.suffix == ".gif" else wandb.Image(str(path))
                for name, path in previews.items()
            }
            self._run.log({**values, **media}, step=step, commit=True)

    def close(self, *, finished: bool) -> None:
        self._run.finish(exit_code=0 if finished else 1)
