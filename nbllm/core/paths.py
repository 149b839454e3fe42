"""Where nbllm keeps its files."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """The folder for the replay store and local models: `NBLLM_CACHE`, or the user's cache."""
    chosen = os.environ.get("NBLLM_CACHE")
    return Path(chosen).expanduser() if chosen else user_cache_path("nbllm", appauthor=False)
