"""What follows `local/` in a model's name: the starter, a file or a repository on the hub."""

import re
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from nbllm.core.errors import ConfigError, require
from nbllm.core.model import Model
from nbllm.core.paths import typed_path
from nbllm.local import gguf_names
from nbllm.local.folders import model_folders

LIBRARIES = ("filelock", "gguf", "huggingface_hub", "loky", "xllamacpp")
HUB_SPEC = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?::(?P<quant>\w[\w.-]*))?", re.ASCII)
UNNAMED_QUANT = "default"

STARTER_ID = "SmolLM2-360M-Instruct"
STARTER_REVISION = "a10cc1512eabd3dde888204e902eca88bddb4951"
STARTER_CONTEXT = 8192


@dataclass(frozen=True)
class ModelFiles:
    """A model on this machine: the parts of its weights, and its vision projector."""

    weights: list[Path]
    projector: Path | None

    @classmethod
    def around(cls, path: Path) -> "ModelFiles":
        """The model that this file belongs to."""
        try:
            weights = [path.with_name(name) for name in gguf_names.parts(path.name)]
            for part in weights:
                require(part.is_file(), f"There is no model file {part}.")
            neighbours = [neighbour.name for neighbour in path.parent.iterdir()]
        except OSError as error:
            raise ConfigError(f"{error.filename} cannot be read: {error.strerror}.") from None
        projector = gguf_names.choose_projector(path.name, neighbours)
        return cls(weights, path.with_name(projector) if projector else None)


@dataclass(frozen=True)
class FileSource:
    """A GGUF file of the user's."""

    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    def files(self) -> ModelFiles:
        return ModelFiles.around(self.path)

    def identity(self) -> str:
        files = self.files()
        paths = filter(None, [*files.weights, files.projector])
        stats = {path.resolve(): path.stat() for path in paths if path.exists()}
        return " ".join(f"{path}:{stat.st_size}:{stat.st_mtime_ns}" for path, stat in stats.items())


@dataclass(frozen=True)
class HubSource:
    """A model on Hugging Face, which is fetched once."""

    repo: str
    quant: str | None = None

    @property
    def name(self) -> str:
        return f"{STARTER_ID} (small)" if self == STARTER else self.spec

    @property
    def spec(self) -> str:
        return f"{self.repo}:{self.quant}" if self.quant else self.repo

    @property
    def place(self) -> Path:
        """Its folder within a model folder."""
        return Path(self.repo, self.quant or UNNAMED_QUANT)

    def files(self) -> ModelFiles | None:
        """Its files, if they have all been fetched."""
        for root in model_folders():
            with suppress(OSError, ConfigError):
                folder = root / self.place
                for name in gguf_names.models([path.name for path in folder.iterdir()]):
                    return ModelFiles.around(folder / name)
        return None

    def identity(self) -> str:
        return f"{self.repo}@{STARTER_REVISION}" if self == STARTER else self.spec


Source = FileSource | HubSource
STARTER = HubSource(f"HuggingFaceTB/{STARTER_ID}")


def parse(spec: str) -> Source:
    """The source that a spec names."""
    if spec in ("", STARTER_ID):
        return STARTER
    if gguf_names.is_gguf(spec):
        path = typed_path(spec)
        require(
            not gguf_names.is_projector(path.name),
            f"{path.name} is a vision projector. Name the model's own file; this one is then used.",
        )
        return FileSource(path)
    if named := HUB_SPEC.fullmatch(spec):
        return HubSource(named["repo"], named["quant"] and named["quant"].upper())
    raise ConfigError(
        f"local/{spec} does not name a model.\n"
        "Write local, local/FILE.gguf, or local/OWNER/REPO[:QUANT] for one on Hugging Face."
    )


def is_installed() -> bool:
    """Whether the `local` extra is installed."""
    return all(map(find_spec, LIBRARIES))


def identify(spec: str) -> str:
    """Text that changes when the model's files do, found without the network."""
    return parse(spec).identity()


def list_models() -> list[Model]:
    """The starter, and the models that have been fetched."""
    capabilities = {"vision": False, "tools": True, "structured_output": True}
    starter = Model(
        STARTER_ID, "local", STARTER.name, context_window=STARTER_CONTEXT, capabilities=capabilities
    )
    places = {path.parts[-3:] for root in model_folders() for path in root.glob("*/*/[!.]*")}
    sources = [
        HubSource(f"{owner}/{repo}", None if quant == UNNAMED_QUANT else quant)
        for owner, repo, quant in sorted(places)
    ]
    return [starter] + [
        Model(source.spec, "local", capabilities={"vision": files.projector is not None})
        for source in sources
        if source != STARTER and (files := source.files())
    ]
