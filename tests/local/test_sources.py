import os
import subprocess
import sys

import pytest

from nbllm import ConfigError, local
from nbllm.local.gguf_names import choose_model, choose_projector

REPOSITORY = [
    "README.md",
    "imatrix.gguf",
    "Qwen3-4B-BF16.gguf",
    "Qwen3-4B-F16.gguf",
    "Qwen3-4B-IQ4_XS.gguf",
    "Qwen3-4B-Q2_K.gguf",
    "Qwen3-4B-Q2_K_L.gguf",
    "Qwen3-4B-Q4_K_M.gguf",
    "Qwen3-4B-UD-Q4_K_XL.gguf",
    "Q8_0/Qwen3-4B-Q8_0-00002-of-00002.gguf",
    "Q8_0/Qwen3-4B-Q8_0-00001-of-00002.gguf",
    "mmproj-BF16.gguf",
    "mmproj-F16.gguf",
]


@pytest.mark.parametrize(
    ("quant", "chosen"),
    [
        (None, "Qwen3-4B-Q4_K_M.gguf"),
        ("F16", "Qwen3-4B-F16.gguf"),
        ("q2_k", "Qwen3-4B-Q2_K.gguf"),
        ("IQ4_XS", "Qwen3-4B-IQ4_XS.gguf"),
        ("UD-Q4_K_XL", "Qwen3-4B-UD-Q4_K_XL.gguf"),
        ("Q8_0", "Q8_0/Qwen3-4B-Q8_0-00001-of-00002.gguf"),
        ("Qwen3-4B-BF16", "Qwen3-4B-BF16.gguf"),
    ],
)
def test_a_quant_picks_exactly_its_file(quant, chosen):
    assert choose_model("lab/qwen", REPOSITORY, quant) == chosen


@pytest.mark.parametrize(
    ("names", "quant", "advice"),
    [
        (REPOSITORY, "Q3", "no Q3 model.\n.*Q2_K, Q2_K_L, Q4_K_M"),
        (["small-Q4_K_M.gguf", "large-Q4_K_M.gguf"], None, "large-Q4_K_M, small-Q4_K_M"),
        (["model.safetensors"], None, "no GGUF model"),
    ],
)
def test_no_model_is_guessed(names, quant, advice):
    with pytest.raises(ConfigError, match=advice):
        choose_model("lab/qwen", names, quant)


@pytest.mark.parametrize(
    ("model", "neighbours", "projector"),
    [
        ("Qwen3-4B-Q2_K.gguf", REPOSITORY, "mmproj-F16.gguf"),
        ("vlm-Q4_0.gguf", ["text.gguf", "mmproj-vlm-f16.gguf"], "mmproj-vlm-f16.gguf"),
        ("vlm.Q4_0.gguf", ["text.gguf", "vlm.mmproj-Q8_0.gguf"], "vlm.mmproj-Q8_0.gguf"),
        ("text.gguf", ["vlm.gguf", "mmproj-vlm.gguf"], None),
        ("text.gguf", ["vlm.gguf", "mmproj-F16.gguf"], None),
    ],
)
def test_a_projector_goes_only_with_its_model(model, neighbours, projector):
    assert choose_projector(model, [model, *neighbours]) == projector


def test_a_hub_model_has_one_identity_wherever_it_is_kept(monkeypatch, tmp_path):
    specs = ["", "lab/a", "lab/a:Q4_0", "lab/a:Q8_0"]
    identities = [local.identify(spec) for spec in specs]
    monkeypatch.setenv("NBLLM_CACHE", str(tmp_path / "other"))
    assert [local.identify(spec) for spec in specs] == identities
    assert len(set(identities)) == len(specs)
    assert local.identify("lab/a:q4_0") == local.identify("lab/a:Q4_0")
    assert local.identify(local.list_models()[0].id) == local.identify("")


def test_the_identity_of_a_file_follows_its_changes(tiny, monkeypatch):
    monkeypatch.chdir(tiny.parent)
    first = local.identify(str(tiny))
    assert local.identify("tiny.gguf") == first
    os.utime(tiny, (1, 1))
    second = local.identify(str(tiny))
    tiny.with_name("mmproj-tiny.gguf").touch()
    assert len({first, second, local.identify(str(tiny))}) == 3


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        ("llama3", "local/OWNER/REPO"),
        ("../../etc", "does not name a model"),
        ("lab/a:../b", "does not name a model"),
        ("nowhere/absent.gguf", "no model file .*absent.gguf"),
        ("~models/a.gguf", "no model file"),
        ("mmproj-vlm.gguf", "is a vision projector"),
        ("n" * 400 + ".gguf", "cannot be read|no model file"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_name_says_what_to_write(spec, advice):
    with pytest.raises(ConfigError, match=advice):
        local.identify(spec)


def test_asking_about_models_loads_no_heavy_library():
    code = """
import sys, nbllm.local as local
assert local.is_installed() and local.identify("") and local.list_models()
print({"numpy", "gguf", "huggingface_hub", "xllamacpp", "aiohttp"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
