"""TensorBoard."""

import json
import textwrap
from collections.abc import Mapping
from pathlib import Path

from PIL import Image

from zoo.core.catalogue import register
from zoo.loggers.base import LoggedRun, Logger

SUFFIX = ".speczoo"


@register("logger", "tensorboard")
class TensorBoard(Logger):
    """Event files for TensorBoard. A resume writes them afresh, so that no step appears twice.

    Args:
        root: A folder for the events of many runs, as STUDY/NAME-ID; null keeps them in each run's folder.
    """

    extra = "tensorboard"

    def __init__(self, *, root: Path | None = None) -> None:
        self.root = root

    def open(self, run: LoggedRun) -> None:
        from torch.utils.tensorboard import SummaryWriter

        folder = Path(self.root, run.group or "", f"{run.name}-{run.id}") if self.root else run.folder / "tensorboard"
        for earlier in folder.glob(f"events.out.tfevents.*{SUFFIX}"):
            earlier.unlink()
        self._writer = SummaryWriter(folder, flush_secs=10, filename_suffix=SUFFIX)
        # Indented, it is a block of code to Markdown, whatever the description says.
        self._writer.add_text("spec", textwrap.indent(json.dumps(run.spec, indent=2, ensure_ascii=False), "    "), 0)

    def write(self, step: int, values: Mapping[str, float], previews: Mapping[str, Path]) -> None:
        from tensorboard.compat.proto.summary_pb2 import Summary

        summary = Summary(value=[Summary.Value(tag=name, simple_value=value) for name, value in values.items()])
        for name, path in previews.items():
            with Image.open(path) as picture:  # the file goes in as it is, so that an animation still moves
                image = Summary.Image(
                    width=picture.width, height=picture.height, encoded_image_string=path.read_bytes()
                )
            summary.value.add(tag=name, image=image)
        assert self._writer.file_writer is not None
        self._writer.file_writer.add_summary(summary, step)

    def close(self, *, finished: bool) -> None:
        self._writer.close()
