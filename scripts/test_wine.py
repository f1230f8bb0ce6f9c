"""Run the tests with the Windows build of Python, under Wine. Other arguments go to pytest.

    python scripts/test_wine.py [--folder .wine] [PYTEST ARGUMENT...]
    python scripts/test_wine.py --run ARGUMENT...     # runs that Python with these arguments

It needs `wine`, `micromamba`, `uv` and MinGW's compiler on PATH; Debian has that in
`gcc-mingw-w64-x86-64`. The first run sets everything up in the folder.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from environment import ROOT

PYTHON_VERSION = "3.12"
COMPILER = "x86_64-w64-mingw32-gcc"

# Packages written in Rust, such as pydantic, need this function of Windows 10. Wine 8 lacks it.
RANDOM_BYTES = """
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) {
    return RtlGenRandom(data, size);
}
"""


def wine_environment(folder):
    """Return the environment variables under which Wine runs the folder's Python."""
    return os.environ | {
        "WINEPREFIX": str(folder / "prefix"),
        "WINEDEBUG": "-all",
        "WINEPATH": windows_path(folder / "python/Library/bin"),
        # numpy needs functions that Wine's C runtime lacks, so Python's own copy is used.
        "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml=",
    }


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def set_up(folder):
    """Make a Wine prefix that calls itself Windows 10, and put Python beside it."""
    create = ["micromamba", "create", "--yes", "--quiet", "--platform", "win-64"]
    subprocess.check_call(
        [*create, "-p", folder / "python", "-c", "conda-forge", f"python={PYTHON_VERSION}"]
    )
    (folder / "python/DLLs/_wmi.pyd").unlink(missing_ok=True)  # it crashes under Wine
    library = folder / "python/bcryptprimitives.dll"
    compile = [COMPILER, "-shared", "-o", library, "-x", "c", "-"]
    subprocess.run(compile, input=RANDOM_BYTES, text=True, check=True)
    subprocess.check_call(["wine", "winecfg", "-v", "win10"], env=wine_environment(folder))
    (folder / "ready").touch()


def install(folder):
    """Install the checkout and the tests' packages, as wheels for Windows."""
    target = ["--target", folder / "python/Lib/site-packages", "--python-version", PYTHON_VERSION]
    platform = ["--python-platform", "x86_64-pc-windows-msvc", "--reinstall-package", "ngramdb"]
    subprocess.check_call(["uv", "pip", "install", "--quiet", *target, *platform, f"{ROOT}[test]"])


def run_python(folder, arguments):
    """Run the Windows Python and return its exit status. Wine needs pipes for its output."""
    command = ["wine", folder / "python/python.exe", "-P", *arguments]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=wine_environment(folder), bufsize=0, **pipes) as process:
        shutil.copyfileobj(process.stdout, open(sys.stdout.fileno(), "wb", 0, closefd=False))  # noqa: SIM115
    return process.returncode


def main():
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--folder", type=Path, default=ROOT / ".wine")
    parser.add_argument("--run", nargs=argparse.REMAINDER)
    arguments, for_pytest = parser.parse_known_args()
    folder = arguments.folder.resolve()
    programs = "wine", "micromamba", "uv", COMPILER
    if missing := [name for name in programs if not shutil.which(name)]:
        sys.exit(f"install {' and '.join(missing)} first")
    if not (folder / "ready").exists():
        set_up(folder)
    install(folder)
    if arguments.run:
        sys.exit(run_python(folder, arguments.run))
    os.chdir(ROOT)
    sys.exit(run_python(folder, ["-m", "pytest", "-q", *for_pytest]))


if __name__ == "__main__":
    main()
