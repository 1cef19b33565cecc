from pathlib import Path

import registry
from tests.support import tiny


def test_a_final_slash_means_a_folder_for_every_command_that_writes_one_file(zoo):
    run = registry.train(tiny("ogan"), "run")
    for command in (["export", "run"], ["report", "run"], ["encode", "run", run.previews[0]]):
        zoo(*command, "--out", f"{command[0]}/")
    written = [path.name for folder in ("export", "report", "encode") for path in Path(folder).iterdir()]
    assert written == ["run.safetensors", "report.html", "codes.npz"]
