"""Where downloaded models are kept."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nbllm.core.errors import SetupError
from nbllm.core.paths import cache_folder

# Windows has no user ids, and its temporary folder is private already.
USER_ID = os.getuid() if hasattr(os, "getuid") else 0


def model_folders() -> Iterator[Path]:
    """The cache, then the stand-in for a read-only one if that has been made."""
    yield cache_folder() / "models"
    with suppress(OSError):
        # Others can write to the temporary folder, so a model there must be our own.
        if _stand_in().lstat().st_uid == USER_ID:
            yield _stand_in()


def writable_folder() -> Path:
    """The first of the model folders that takes a new file."""
    if _takes_files(preferred := next(model_folders())):
        return preferred
    with suppress(OSError):
        _stand_in().mkdir(mode=0o700)
    for folder in filter(_takes_files, model_folders()):
        return folder
    raise SetupError(
        f"The model cannot be saved in {preferred}.\nSet NBLLM_CACHE to a folder you can write to."
    )


def _stand_in() -> Path:
    return Path(tempfile.gettempdir(), f"nbllm-models-{USER_ID}")


def _takes_files(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            return True
    except OSError:
        return False
