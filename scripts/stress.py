"""A script that tries to break a store in six ways. With no option, all six run at full size.

    python scripts/stress.py [--kills 200 --rounds 25 --upkeep] [--upgrades 100] [--flips 2000]
                             [--histories 2000] [--fuzz 40000]
                             [--scaling [100] --ways rows length ...] [--seed 0]

--kills      Kill a writer at random moments, then run 4 writers for --rounds beside 4 readers.
             With --upkeep, kill only `restore` and `compact`.
--upgrades   Kill the first write to a store of each older format, so many times.
--flips      Flip one bit in each of so many copies of a store, and check, query and write each.
--histories  Compare random histories of writes with a plain reference and with fresh builds.
--fuzz       Give the readers so many mutated files.
--scaling    Time every command and route at this percentage of a usual size, and at ten times that.

It fails on half a commit, a wrong count, a traceback, a hang, or time that grows too fast.
"""

import argparse
import contextlib
import logging
import random
import tempfile

from stresses import flips, fuzz, histories, scaling, writers

FULL_SIZES = {
    "kills": 200,
    "upgrades": 100,
    "flips": 2000,
    "histories": 2000,
    "fuzz": 40_000,
    "scaling": 100,
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, size in FULL_SIZES.items():
        parser.add_argument(f"--{name}", type=int, nargs="?", const=size)
    parser.add_argument("--ways", nargs="+", choices=scaling.WAYS, default=list(scaling.WAYS))
    parser.add_argument("--rounds", type=int, default=25)
    parser.add_argument("--upkeep", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    parts = {
        "kills": lambda size, chance: writers.run(size, arguments.rounds, arguments.upkeep, chance),
        "upgrades": writers.kill_upgrades,
        "flips": flips.run,
        "histories": histories.run,
        "fuzz": fuzz.run,
        "scaling": lambda size, chance: scaling.run(size, arguments.ways, chance),
    }
    sizes = {name: size for name in parts if (size := getattr(arguments, name))} or FULL_SIZES
    logging.getLogger("ngramdb").setLevel(logging.ERROR)  # warnings are expected throughout
    for name, size in sizes.items():
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            parts[name](size, random.Random(arguments.seed))
    print("passed")


if __name__ == "__main__":
    main()
