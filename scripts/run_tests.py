"""Run the tests, installing what they need first. Further arguments go to pytest."""

import sys

from environment import install, run

# The tests of a file share kernels, fits and clusters, so one worker takes them all.
WORKERS = "--numprocesses=2", "--dist=loadfile", "--no-loadscope-reorder"

if __name__ == "__main__":
    install("test")
    # Many tests start a Python, which would compile the source anew where none writes bytecode.
    run("compileall", "-q", "src")
    sys.exit(run("pytest", "--quiet", *WORKERS, *sys.argv[1:]))
