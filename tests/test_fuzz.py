import subprocess
import sys

from tests.support import fuzzing


def test_damaged_archives_paths_and_typed_files_end_in_results_or_clear_errors(tmp_path):
    command = [sys.executable, "-P", fuzzing.__file__, tmp_path, "150"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr[-3000:]
