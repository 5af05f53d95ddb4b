"""Starts the program of the same name in the wheel, with the wheels' own CMake and Ninja."""

import os
import ssl
import sys
from importlib import import_module
from pathlib import Path


def main() -> None:
    first = [import_module("cmake").CMAKE_BIN_DIR, import_module("ninja").BIN_DIR]
    last = str(Path(sys.executable).parent)  # for a system without a python3
    os.environ["PATH"] = os.pathsep.join([*first, os.environ.get("PATH", os.defpath), last])
    # The wheel's libcurl would look where the machine that built it keeps them.
    if certificates := ssl.get_default_verify_paths().cafile:
        os.environ.setdefault("SSL_CERT_FILE", certificates)
    program = Path(__file__).parent / "bin" / Path(sys.argv[0]).name
    os.execv(program, [str(program), *sys.argv[1:]])
