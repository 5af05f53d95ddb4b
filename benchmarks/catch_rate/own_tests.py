"""Runs llama.cpp's own tests on a checkout, as far as they need no network and concern results."""

import os
import subprocess
import sys
from pathlib import Path

TARGETS = [
    *("test-alloc", "test-backend-sched", "test-backend-tensor", "test-batch-alloc", "test-fp8"),
    *("test-gelu-quick", "test-gguf", "test-kv-cache", "test-llama-archs", "test-llama-context"),
    *("test-quantize-fns", "test-rope", "test-tiled-mulmat", "test-tokenizer-0"),
    *("test-tokenizer-1-spm", "test-unicode"),
]
TESTS = "^(test-tokenizer-[01]-.*|test-fp8-.*|" + "|".join(TARGETS) + ")$"

# Only ggml computes, and the rest takes minutes to optimise.
HURRY = """function(hurry)
  target_compile_options(llama PRIVATE -O1)
  foreach(target llama-common cpp-httplib {})
    target_compile_options(${{target}} PRIVATE -O0)
  endforeach()
endfunction()
cmake_language(DEFER CALL hurry)
""".format(" ".join(TARGETS))


class OwnTests:
    def __init__(self, checkout: Path, folder: Path) -> None:
        self.checkout = checkout
        self.folder = folder
        folder.mkdir(exist_ok=True)
        if not (folder / "build.ninja").exists():
            (folder / "hurry.cmake").write_text(HURRY)
            options = ["-GNinja", "-DCMAKE_BUILD_TYPE=Release", "-DLLAMA_OPENSSL=OFF"]
            options += ["-DLLAMA_BUILD_APP=OFF", "-DLLAMA_BUILD_EXAMPLES=OFF"]
            options += [f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={folder / 'hurry.cmake'}"]
            subprocess.run(
                ["cmake", "-S", checkout, "-B", folder, *options], check=True, capture_output=True
            )

    def failure(self, changed: list[str]) -> str:
        """The first test that fails, or nothing. Those of an untouched language pass."""
        if any(file.endswith(".py") for file in changed):
            command = [sys.executable, "-B", "-m", "pytest", "-x", "-p", "no:cacheprovider"]
            if subprocess.run(
                command, cwd=self.checkout / "gguf-py", capture_output=True
            ).returncode:
                return "gguf-py/tests"
        if all(file.endswith(".py") or file.startswith("tools/") for file in changed):
            return ""
        subprocess.run(
            ["ninja", "-C", self.folder, f"-j{os.cpu_count()}", *TARGETS],
            check=True,
            capture_output=True,
        )
        run = subprocess.run(
            [
                "ctest",
                "--test-dir",
                self.folder,
                "-R",
                TESTS,
                f"-j{os.cpu_count()}",
                "--stop-on-failure",
                "--timeout",
                "900",
            ],
            env=os.environ | {"GGML_NO_BACKTRACE": "1", "OMP_WAIT_POLICY": "passive"},
            capture_output=True,
        )
        failed = self.folder / "Testing/Temporary/LastTestsFailed.log"
        return failed.read_text().split()[0].partition(":")[2] if run.returncode else ""
