"""The virtual environment, `.venv`, in which the demo and the tests run."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(requirement):
    """Create the environment if need be, and install the checkout into it."""
    if not PYTHON.exists():
        venv.create(ROOT / ".venv", with_pip=True)
    print(f"Installing {requirement} into .venv", flush=True)
    python("-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-e", requirement)


def python(*arguments):
    """Run the environment's Python in the checkout, and stop if it fails."""
    if code := subprocess.call([PYTHON, *arguments], cwd=ROOT):
        sys.exit(code)
