"""Run the tests, installing what they need first. Further arguments go to pytest."""

import sys

from environment import install, run

if __name__ == "__main__":
    install("test")
    # Many tests start a Python, which would compile the source anew where none writes bytecode.
    run("compileall", "-q", "src")
    sys.exit(run("pytest", "--quiet", "--numprocesses=2", "--dist=loadgroup", *sys.argv[1:]))
