"""Set everything up and run the tests. Any arguments go to pytest."""

import sys

from environment import ALL_EXTRAS, prepare, run

if __name__ == "__main__":
    prepare(ALL_EXTRAS, "notebooks", "test")
    run("-m", "pytest", "--numprocesses=2", "--dist=loadgroup", *sys.argv[1:])
