import tarfile

import numpy as np
import pytest

import registry
from tests.training.stored import FOLDER, drawn
from tests.training.systems import SYSTEMS
from zoo.core.specs.stored import FORMAT

ARCHIVES = sorted(path.name for path in FOLDER.glob("*.tar.xz"))


def test_every_system_has_a_stored_run_of_this_format():
    assert {f"{name}-format{FORMAT}.tar.xz" for name in SYSTEMS} <= set(ARCHIVES)


@pytest.mark.parametrize("archive", ARCHIVES)
def test_a_stored_run_draws_what_it_drew_stays_finished_and_resumes(archive, capsys):
    with tarfile.open(FOLDER / archive) as tar:
        tar.extractall(filter="data")
    np.testing.assert_allclose(drawn("run"), np.load("sample.npy"), atol=1e-3)
    registry.train("run")
    assert "already finished" in capsys.readouterr().err
    run = registry.train("run", overrides={"train.steps": 3})
    assert [row["step"] for row in run.metrics if "seconds/step" in row] == [1, 2, 3]
