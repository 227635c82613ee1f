import errno
import os

import pytest

import bmfkit
from bmfkit.workspace.paths import Workspace
from bmfkit.workspace.run_log import Phases, recording


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        (errno.ENOSPC, ["Free some space"]),
        (errno.EDQUOT, ["Free some space"]),
        (errno.EACCES, ["permissions"]),
        (errno.EROFS, ["permissions"]),
        (errno.EIO, []),
        (errno.ENOENT, []),
    ],
)
def test_the_advice_fits_the_error(code, advice):
    with pytest.raises(bmfkit.BmfError) as raised, recording(Workspace.at(), Phases(), on_failure=lambda: None):
        raise OSError(code, os.strerror(code))
    assert os.strerror(code) in str(raised.value)
    assert [text for text in ("Free some space", "permissions") if text in str(raised.value)] == advice
