"""Stands in for the Hugging Face hub and its caches, within the process."""

import importlib
import io
import shutil
import socket
from pathlib import Path
from typing import Any

REVISION = 40 * "a"


def no_network(*_: Any, **__: Any) -> Any:
    raise OSError("a conversion has no network")


def isolate(scratch: Path) -> None:
    """The user's own caches are neither read nor written."""
    vars(socket)["getaddrinfo"] = no_network
    vars(importlib.import_module("huggingface_hub.constants"))["HF_HUB_CACHE"] = str(
        scratch / "hub"
    )
    modules = importlib.import_module("transformers.dynamic_module_utils")
    vars(modules)["HF_MODULES_CACHE"] = str(scratch / "modules")


def publish(folder: Path, model_id: str) -> None:
    """All but the weights are in the cache, and a request for any file is answered."""
    cached = folder.parent / "hub" / f"models--{model_id.replace('/', '--')}"
    shutil.copytree(
        folder, cached / "snapshots" / REVISION, ignore=shutil.ignore_patterns("model*")
    )
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(REVISION)
    requests = importlib.import_module("requests")

    def send(_: Any, request: Any, **__: Any) -> Any:
        file = folder / request.url.partition(f"/{model_id}/resolve/main/")[2]
        first, last = request.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")
        response = requests.Response()
        response.url, response.request = request.url, request
        response.status_code = (206 if last else 200) if file.is_file() else 404
        content = file.read_bytes() if file.is_file() else b""
        response.raw = io.BytesIO(content[int(first) : int(last) + 1 if last else None])
        return response

    requests.adapters.HTTPAdapter.send = send
