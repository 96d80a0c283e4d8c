"""Fetch each app into an environment of its own under ``.apps/``, and put it through a trial."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".apps"
UV = HOME / "uv/bin/uv"
SDK = "lark-oapi==1.7.5"

#: The names are those of the functions in `adapters`.
APPS = {
    "astrbot": ["astrbot==4.29.3", SDK],
    "nanobot": ["nanobot-ai==0.3.5", SDK],
    "qwenpaw": ["qwenpaw==2.2.2.post1", SDK],
    "langbot": ["langbot==4.11.2", SDK],
    "hermes": ["hermes-agent[feishu]==0.19.0"],  # which pins lark-oapi 1.6.8
}


def find_python() -> str:
    """An installed Python 3.12, which AstrBot needs. A shim of pyenv's is told the version."""
    ask = ["python3.12", "-c", "import sys; print(sys.executable)"]
    try:
        found = subprocess.check_output(ask, env=os.environ | {"PYENV_VERSION": "3.12"}, text=True)
    except (OSError, subprocess.CalledProcessError):
        sys.exit("The apps need Python 3.12: install it, or pass ARGS='--python PATH'.")
    return found.strip()


def fetch(name: str, python: str) -> Path:
    """The interpreter that has the app and our dependencies. With pip, this takes far longer."""
    if not UV.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet"]
        subprocess.run([*pip, "--target", HOME / "uv", "uv"], check=True)
    interpreter = HOME / name / "bin/python"
    if not interpreter.exists():
        venv = [UV, "venv", "--quiet", "--no-python-downloads", "--python", python]
        subprocess.run([*venv, HOME / name], check=True)
    install = [UV, "pip", "install", "--quiet", "--python", interpreter]
    subprocess.run([*install, "-r", ROOT / "pyproject.toml", *APPS[name]], check=True)
    return interpreter


def passes(name: str, interpreter: Path) -> bool:
    """The app gets an empty home, and none of the developer's credentials or proxies."""
    log = HOME / f"{name}.log"
    with tempfile.TemporaryDirectory() as folder, log.open("w") as output:
        verdict = Path(folder, "verdict")
        try:
            status = subprocess.run(
                [interpreter, "-m", "lark_trio.compat", "-m", "apps.trial", name, verdict],
                env={"HOME": folder, "PATH": os.defpath, "PYTHONPATH": str(ROOT)},
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                timeout=300,
            ).returncode
        except subprocess.TimeoutExpired:
            status = None
        passed = status == 0 and verdict.exists()
        print(f"{APPS[name][0]:30}", verdict.read_text() if passed else f"FAILED: see {log}")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser("python -m apps", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=APPS, default=list(APPS))
    parser.add_argument("--python", help="the apps' interpreter; by default, python3.12")
    args = parser.parse_args()
    python = args.python or find_python()
    results = [passes(name, fetch(name, python)) for name in args.only]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
