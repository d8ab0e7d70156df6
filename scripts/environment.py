"""Make the checkout's virtual environment, .venv, and install lossmith in it.

python3 scripts/environment.py [EXTRA]...
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
OLDEST_PYTHON = (3, 11)


def install(*extras):
    """Install the project, editable, with these extras, unless that is done already."""
    if sys.version_info < OLDEST_PYTHON:
        sys.exit("lossmith needs Python 3.11 or newer; this is " + sys.version.split()[0])

    # A stamp is written only after pip succeeds, so an interrupted install is tried again.
    digest = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()[:16]
    stamps = [VENV / f"installed-{part}-{digest}" for part in ("base", *extras)]
    if PYTHON.exists() and all(stamp.exists() for stamp in stamps):
        return

    target = f".[{','.join(extras)}]" if extras else "."
    print(f"Installing {target} into {VENV}. This happens once.", file=sys.stderr)
    if not (PYTHON.exists() and any(VENV.glob("installed-*"))):
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    if status := run("pip", "install", "--quiet", "--editable", target):
        sys.exit(status)
    for stamp in stamps:
        stamp.touch()


def run(module, *arguments):
    """Run `python -m module` in the environment, from the checkout's root; give its status."""
    return subprocess.call([PYTHON, "-m", module, *arguments], cwd=ROOT)


def fresh(folder, *requirements):
    """Make another environment, which holds only these; give its Python."""
    venv.create(folder, symlinks=os.name != "nt")
    python = folder / PYTHON.relative_to(VENV)
    pip("--python", python, "install", "--quiet", "--no-compile", *requirements)
    return python


def pip(*arguments):
    subprocess.check_call([sys.executable, "-m", "pip", *arguments])


if __name__ == "__main__":
    install(*sys.argv[1:])
