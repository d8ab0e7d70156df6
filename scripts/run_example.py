"""Score the example file, installing lossmith first if need be.

Further arguments go to `lossmith score`, for example `--format json`.
"""

import sys

from environment import install, run

COMMAND = "lossmith score examples/diabetes.csv --truth progression --pred linear --pred forest"

if __name__ == "__main__":
    install()
    print("$", COMMAND, *sys.argv[1:], file=sys.stderr)
    sys.exit(run(*COMMAND.split(), *sys.argv[1:]))
