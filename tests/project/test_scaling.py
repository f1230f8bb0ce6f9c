"""The stress script's section on how time grows with the input."""

import subprocess
import sys

from helpers import ROOT

from ngramdb.cli import program
from ngramdb.server.routes import ROUTES


def test_the_scaling_run_covers_every_command_and_route():
    # Its verdict depends on timing, so only its table is checked.
    command = [sys.executable, ROOT / "scripts/stress.py", "--scaling=1", "--ways", "matches"]
    result = subprocess.run(command, capture_output=True, text=True)
    jobs = [line.split()[4:] for line in result.stdout.splitlines() if line.startswith("matches")]
    assert {job[0] for job in jobs} == set(program.commands), result.stderr
    served = {job[1] for job in jobs if job[0] == "serve"}
    assert served == {f"/api/{name}" for name in ("info", *ROUTES)}, result.stderr
