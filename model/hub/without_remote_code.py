"""Runs a script in which transformers loads no code from a model, whatever the script asks for."""

import runpy
import sys
from pathlib import Path
from typing import Any, NoReturn

from transformers import dynamic_module_utils

ADVICE = "this model needs code of its own; if you trust its author, add --trust-remote-code"


def refuse(*_: Any, **__: Any) -> NoReturn:
    sys.exit(f"convert-model: {ADVICE}")


def distrust(_asked: bool, _name: str, has_local_code: bool, *_: Any, **__: Any) -> bool:
    return False if has_local_code else refuse()


def main() -> None:
    # transformers imports its other modules lazily, and they take these names from this one.
    vars(dynamic_module_utils).update(
        resolve_trust_remote_code=distrust,
        get_cached_module_file=refuse,
        get_class_in_module=refuse,
    )
    del sys.argv[0]
    sys.path[0] = str(Path(sys.argv[0]).parent)
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
