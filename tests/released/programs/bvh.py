from pathlib import Path

from zoo.motion.clips import Clips
from zoo.motion.exporting import write_bvh
from zoo.motion.importing import read_motion
from zoo.motion.resampling import resample
from zoo.motion.skeletons import HUMANML3D
from zoo.reports.skeletons import save_clips

write_bvh(Path("walk.bvh"), resample(joints, 20, 30), HUMANML3D, 30)
again = read_motion(Path("walk.bvh"), HUMANML3D, 20)
save_clips(Clips([joints, again], HUMANML3D, 20, ["before", "after"]), Path("walk.gif"))
