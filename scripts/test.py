"""Set everything up and run the tests. Arguments go to pytest."""

import sys

from environment import install, python

install(".[test]")
python("-m", "pytest", "--numprocesses", "auto", "--dist", "worksteal", *sys.argv[1:])
