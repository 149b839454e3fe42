"""What the names of GGUF files tell: their quantization, their parts and their projector."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

from nbllm.core.errors import require

PART = re.compile(r"-\d{5}-of-(\d{5})(?=\.gguf$)", re.IGNORECASE)
QUANT = re.compile(
    r"(?<![a-z\d])(?:UD-)?(?:[IT]?Q\d(?:_[a-z\d]{1,3})*|B?FP?(?:16|32)|MXFP4)(?![a-z\d])",
    re.IGNORECASE,
)
PREFERRED_QUANTS = ("Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q8_0")


def is_gguf(name: str) -> bool:
    return name.lower().endswith(".gguf")


def is_projector(name: str) -> bool:
    return "mmproj" in PurePosixPath(name).name.lower()


def parts(name: str) -> list[str]:
    """All the files of the model that this file belongs to, in order."""
    if not (split := PART.search(name)):
        return [name]
    count = split[1]
    return [PART.sub(f"-{number + 1:05}-of-{count}", name) for number in range(int(count) or 1)]


def models(names: Collection[str]) -> list[str]:
    """The first file of each model among these."""
    weights = (name for name in names if is_gguf(name) and not is_projector(name))
    return sorted({parts(name)[0] for name in weights if "imatrix.gguf" not in name.lower()})


def choose_model(repo: str, names: Collection[str], quant: str | None) -> str:
    """The model with this quantization or title; with none given, the usual one."""
    found = models(names)
    require(found, f"{repo} has no GGUF model. Look for a repository whose name ends in -GGUF.")
    quants = [_quant(name) for name in found]
    labels = {
        own if own and quants.count(own) == 1 else _title(name): name
        for name, own in zip(found, quants, strict=True)
    }
    for wanted in [quant] if quant else PREFERRED_QUANTS:
        for label, name in labels.items():
            if wanted.upper() in (label.upper(), _title(name).upper()):
                return name
    problem = f"has no {quant} model" if quant else "has several models"
    require(
        len(found) == 1 and not quant,
        f"{repo} {problem}.\nWrite local/{repo}:NAME with one of: {', '.join(labels)}.",
    )
    return found[0]


def choose_projector(model: str, names: Collection[str]) -> str | None:
    """The vision projector named after this model or, if no other model could own it, any."""
    projectors = [name for name in names if is_gguf(name) and is_projector(name)]
    own = [name for name in projectors if _family(name) == _family(model)]
    alone = all(_family(name) == _family(model) for name in models(names))
    candidates = own or (projectors if alone else [])
    return min(candidates, key=lambda name: (_quant(name) != "F16", name), default=None)


def _title(name: str) -> str:
    """A file's name without its folder, part number and suffix."""
    return PurePosixPath(PART.sub("", name)).stem


def _quant(name: str) -> str:
    found: list[str] = QUANT.findall(_title(name))
    return found[-1].upper() if found else ""


def _family(name: str) -> str:
    return re.sub(r"mmproj|[\W_]", "", QUANT.sub("", _title(name)).lower())
