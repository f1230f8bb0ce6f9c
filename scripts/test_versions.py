"""Run the tests under another Python, or with the lowest versions that pyproject.toml allows.

    python scripts/test_versions.py PYTHON [--lowest]

It needs `uv` on PATH. Tests of the real kenlm module are skipped unless it can be built.
"""

import os
import subprocess
import sys
import tempfile

from environment import ROOT

if len(sys.argv) < 2:
    sys.exit(__doc__)
with tempfile.TemporaryDirectory() as folder:
    python = os.path.join(folder, "Scripts" if os.name == "nt" else "bin", "python")
    resolution = "lowest-direct" if "--lowest" in sys.argv else "highest"
    install = ["uv", "pip", "install", "--quiet", "--python", python]
    subprocess.check_call(["uv", "venv", "--quiet", "--python", sys.argv[1], folder])
    subprocess.check_call([*install, "--resolution", resolution, "-e", f"{ROOT}[test]"])
    subprocess.call([*install, "--no-deps", "kenlm", "pyctcdecode", "pygtrie"])
    sys.exit(subprocess.call([python, "-m", "pytest", "-q", "-n", "auto"], cwd=ROOT))
