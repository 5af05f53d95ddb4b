"""Runs the manual's commands as a reader would: commands.py BUILD_FOLDER [PAGE...].

Each page's `sh` blocks run in one shell, in a checkout of llama.cpp with an edit on a branch. A
command must succeed, unless its comment says "exits with N".
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[2]

# These build and test quantgate itself, so they cannot run inside its tests.
RUN_ELSEWHERE = (
    "pip install .",  # by the tests wheel.*
    "scripts/setup",  # by .ci/run
    "scripts/test",
    ".ci/run",
    "cmake --install build",  # by this script
    "cpack",  # by the test of the Debian package
)

SET_UP = r"""
current=$("$ROOT/scripts/install-llama" current)
export PATH=$PATH:$("$ROOT/scripts/install-llama" 9222)/bin
"$ROOT/tests/cli/make-repository" "$current" llama.cpp
cd llama.cpp
sed -i '/^void ggml_vec_dot_q4_1_q8_1(/,/^}/ s/+ summs;/+ (summs + 0.0f);/' \
    ggml/src/ggml-cpu/arch/x86/quants.c
git commit -qam 'A harmless edit'
ln -s "$current" build
cp "$ROOT/model/reference/dense.gguf" model.gguf
cp "$ROOT/model/reference/sampled.txt" wiki.test.raw
for preset in Q4_0 Q8_0; do llama-quantize model.gguf model-$preset.gguf $preset &>/dev/null; done
"""

# What a page's text says that the reader has.
GIVEN = {
    "tutorial": "git checkout -q master",
    "servers": """server=$("$ROOT/tests/cli/serve" llama -m model-Q4_0.gguf)
        trap 'kill $(cat pids)' EXIT""",
    "importing": r"""for log in old new; do
            until grep -qs 'Final estimate' $log.log; do
                llama-perplexity -m model.gguf -f wiki.test.raw -c 128 --chunks 4 &>$log.log
            done
        done
        printf '| Variant | KLD (wiki) |\n|---|---|\n| Q4_0 | 0.03 |\n' >results.md""",
    "ctest": r"""rm build
        sed -n '/^```cmake/,/^```$/{/```/!p}' "$PAGE" >>CMakeLists.txt
        sed -i 's/^find_package(quantgate/set(LLAMA_BUILD_TESTS ON)\n&/' CMakeLists.txt
        cmake -B build -DLLAMA_BUILD_{APP,COMMON,EXAMPLES,TESTS,TOOLS}=OFF
        cmake --build build --target llama --parallel "$(nproc)" """,
}


def script_of(page):
    lines = []
    for block in re.findall(r"(?s)```sh\n(.*?)```", page.read_text()):
        for line in block.replace("\\\n", " ").splitlines():
            command, _, comment = line.partition("  # ")
            if not command.startswith(RUN_ELSEWHERE):
                status = re.search(r"exits with (\d)", comment)
                command = command.replace("localhost:8080", "$server")
                lines.append(f"s=0; {command} || s=$?; [ $s = {status[1]} ]" if status else command)
    return "\n".join(lines)


pages = [Path(name).resolve() for name in sys.argv[2:]]
failed = []
with TemporaryDirectory() as prefix:
    subprocess.run(
        ["cmake", "--install", sys.argv[1], "--prefix", prefix], check=True, capture_output=True
    )
    for page in pages or sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]):
        if commands := script_of(page):
            print(f"== {page.relative_to(ROOT)}", flush=True)
            variables = {"ROOT": str(ROOT), "PAGE": str(page)}
            variables["PATH"] = f"{prefix}/bin:{os.environ['PATH']}"
            script = f"{SET_UP}\n{GIVEN.get(page.stem, '')}\nset -x\n{commands}"
            with TemporaryDirectory() as folder:
                done = subprocess.run(
                    ["bash", "-ec", script], cwd=folder, env=os.environ | variables
                )
            failed += [page.name] if done.returncode else []
sys.exit(f"a command failed in {', '.join(failed)}" if failed else 0)
