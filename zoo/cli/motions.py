"""Commands that make motions."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from zoo.cli.options import AsJson, Device, Guidance, OutFolder, Precision, Seed, Source, json_or_text
from zoo.cli.output import print_json
from zoo.cli.pictures import load_for, new_folder
from zoo.core.errors import ZooError

app = Typer()

SHOWN_CLIPS = 8

Fps = Annotated[float | None, Option(min=1, max=1000, help="Of the motion files; by default the model's own.")]
Rig = Annotated[Path | None, Option(help="A BVH file whose skeleton the BVH files take.")]
JointNames = Annotated[str | None, Option(help="Which joint of a BVH file is which, as JSON; by default guessed.")]


@app.command()
def infill(
    source: Source,
    motion: Annotated[Path, Argument(help="A .bvh file, or a .npy array of joints.")],
    keep: Annotated[list[str], Option(metavar="FROM:TO", help="Seconds to keep, such as 0:1.5, or -1: for the last.")],
    part: Annotated[
        str, Option(metavar="FROM:TO", help="Seconds of the file to use; --keep counts within them.")
    ] = ":",
    source_fps: Annotated[
        float | None, Option(min=1, help="Of a .npy file with no BVH beside it; by default the model's.")
    ] = None,
    n: Annotated[int | None, Option("-n", min=1, help="How many versions; by default one for each --text.")] = None,
    text: Annotated[list[str] | None, Option(help="What should happen. Several are taken in turn.")] = None,
    seed: Seed = 0,
    out: OutFolder = None,
    guidance: Guidance = None,
    fps: Fps = None,
    rig: Rig = None,
    joint_map: JointNames = None,
    precision: Precision = "auto",
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Keep parts of a motion and generate the rest."""
    from zoo.motion.importing import read_motion
    from zoo.systems.abilities import Infills

    system = load_for(source, precision, device, Infills)
    writer, folder = MotionWriter(system, fps, rig, joint_map), new_folder(source, out)
    take = read_motion(motion, system.skeleton, system.fps, source_fps=source_fps, joint_map=writer.joint_map)
    given = take[_frames("--part", part, len(take), system.fps)]
    if len(given) > system.max_frames:
        lengths = f"{len(given) / system.fps:g} seconds, and the model makes at most {system.max_frames / system.fps:g}"
        raise ZooError(f"{motion} lasts {lengths}. Choose a stretch with --part FROM:TO.")
    spans = [_frames("--keep", span, len(given), system.fps) for span in keep]
    motions = system.infill([given] * (n or len(text or [None])), spans, text=text, seed=seed, guidance=guidance)
    writer.write(motions, text or [], folder, as_json)


class MotionWriter:
    """Writes each motion as joints and as BVH, with its sentence beside it, and the first few as one animation."""

    def __init__(self, system: Any, fps: float | None, rig: Path | None, joint_map: str | None) -> None:
        from pydantic import TypeAdapter, ValidationError

        from zoo.motion.joint_maps import JointMap
        from zoo.motion.rigs import read_rig

        self.system, self.fps = system, fps or system.fps
        try:
            self.joint_map: Any = TypeAdapter(JointMap | None).validate_python(joint_map and json_or_text(joint_map))
        except ValidationError as error:
            example = """'{"left_foot": "LeftToe"}'"""
            raise ZooError(f"--joint-map {joint_map}: write cmu, mixamo, or names as in {example}.") from error
        self.rig = read_rig(rig, system.skeleton, self.joint_map) if rig else None

    def write(self, motions: Iterable[Any], texts: Sequence[str], folder: Path, as_json: bool) -> None:
        import numpy as np

        from zoo.datasets.sources import mark_output
        from zoo.motion.exporting import write_bvh
        from zoo.motion.resampling import resample
        from zoo.reports.skeletons import save_clips

        system, shown, count = self.system, [], 0
        for count, joints in enumerate(motions, start=1):
            stem = (mark_output(folder) if count == 1 else folder) / f"{count - 1:05d}"
            written = resample(joints.cpu(), system.fps, self.fps)
            write_bvh(stem.with_suffix(".bvh"), written, system.skeleton, self.fps, self.rig)
            np.save(stem.with_suffix(".npy"), written.numpy())
            if texts:
                stem.with_suffix(".txt").write_text(texts[(count - 1) % len(texts)] + "\n", encoding="utf-8")
            if count <= SHOWN_CLIPS:
                shown.append(joints)
        save_clips(system.clips(shown, (list(texts) * len(shown))[: len(shown)]), animation := folder / "motions.gif")
        if as_json:
            print_json({"path": folder, "motions": count, "fps": self.fps, "pictures": [animation]})
        else:
            print(f"Wrote {count:,} motions at {self.fps:g} frames a second to {folder}. Open {animation}")


def _frames(option: str, span: str, frames: int, fps: float) -> slice:
    try:
        start, stop = (round(float(end) * fps) if end.strip() else None for end in span.split(":"))
    except (ValueError, OverflowError) as error:
        raise ZooError(f"{option} {span}: write FROM:TO in seconds, such as 0:1.5, or -1: for the last.") from error
    if not range(frames)[start:stop] or max(abs(start or 0), abs(stop or 0)) > frames + fps / 2:
        raise ZooError(f"{option} {span} is not within the motion's {frames / fps:g} seconds.")
    return slice(start, stop)
