"""Finds the built-in model's weights in the cache, fetching them the first time."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from howsure._core.serialise import replacing

MODEL_NAME = "SmolLM2-1.7B-Instruct"

_REPOSITORY = f"HuggingFaceTB/{MODEL_NAME}"
_PUBLISHED = "smollm2-1.7b-instruct-q4_k_m.gguf"
_CONVERTED = "smollm2-1.7b-instruct-q8_0.gguf"
_CHECKPOINT = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


def cache_folder() -> Path:
    """Return `HOWSURE_CACHE`, or else howsure's folder in the user's cache."""
    chosen = os.environ.get("HOWSURE_CACHE")
    return Path(chosen).expanduser() if chosen else user_cache_path("howsure", appauthor=False)


def default_weights(*, convert: bool = False) -> Path:
    """Return the built-in model's GGUF file. The network is used only if none is cached.

    A converted file comes first, since policies and runs may rest on it. `convert` insists on one.

    Raises:
        ConnectionError: Nothing is cached and nothing can be downloaded.
    """
    folder = cache_folder()
    files = [folder / _CONVERTED] if convert else [folder / _CONVERTED, folder / _PUBLISHED]
    if not any(map(Path.is_file, files)):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(files[0].with_suffix(".lock")):
            # Another process may have done the work while this one waited for the lock.
            if not any(map(Path.is_file, files)):
                _fetch(folder, convert)
    return next(filter(Path.is_file, files))


def is_converted() -> bool:
    """Say whether the built-in model is the converted file, and not the publisher's smaller one."""
    return (cache_folder() / _CONVERTED).is_file()


def convert_repository(repository: str, target: Path) -> None:
    """Download a SmolLM2 checkpoint and write it to `target` as a GGUF file."""
    from huggingface_hub import hf_hub_download

    from howsure.local._convert import convert

    try:
        files = [Path(hf_hub_download(repository, name)) for name in _CHECKPOINT]
    except Exception as error:  # the hub's errors and its HTTP client's share no base class
        raise ConnectionError(
            f"The embedded model is not in {target.parent}, and {repository} could not be "
            f"downloaded ({type(error).__name__}). Connect to the network once, or name a GGUF "
            "file of your own."
        ) from error
    # One fixed name, so that the next attempt overwrites what a killed process left behind.
    with replacing(target, target.with_suffix(".partial")) as draft:
        convert(files[0].parent, draft)


def _fetch(folder: Path, convert: bool) -> None:
    from huggingface_hub import hf_hub_download

    print(f"Fetching {MODEL_NAME} into {folder} (once).", file=sys.stderr)
    if not convert:
        # Whatever keeps the ready-made file away, the checkpoint may still be within reach.
        with suppress(Exception):
            # The hub moves a download into place only when it is complete.
            hf_hub_download(f"{_REPOSITORY}-GGUF", _PUBLISHED, local_dir=folder)
    if convert or not (folder / _PUBLISHED).is_file():
        convert_repository(_REPOSITORY, folder / _CONVERTED)
