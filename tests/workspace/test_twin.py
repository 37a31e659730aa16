import signal
import subprocess
import sys

from hicode.workspace.twin import room_for_a_copy

KILLED = """import os, sys
from hicode.workspace.twin import room_for_a_copy
with room_for_a_copy(sys.argv[1]):
    os.kill(os.getpid(), 9)
"""


def test_the_next_copy_removes_one_that_a_kill_left_and_none_in_use(tmp_path):
    (tmp_path / "hicode-copy-of-the-users").mkdir()
    with room_for_a_copy(str(tmp_path)) as in_use:
        assert subprocess.run([sys.executable, "-c", KILLED, tmp_path]).returncode == -signal.SIGKILL
        assert len(list(tmp_path.glob("hicode-copy-*"))) == 3
        with room_for_a_copy(str(tmp_path)) as new:
            assert {each.name for each in tmp_path.glob("hicode-copy-*")} == {
                in_use.name,
                new.name,
                "hicode-copy-of-the-users",
            }
