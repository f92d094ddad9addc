"""Builds timm's networks by name, and downloads their weights. Nothing else calls timm."""

from difflib import get_close_matches
from functools import cache
from math import ceil
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from unswayed.errors import UnswayedError, need

GRID = 4
"""The number of places that a feature map should tell apart along each side of a frame."""
WEIGHTS_FILE = "model.safetensors"


class Model(NamedTuple):
    """One of timm's models, as far as the last of its stages that still shows where things are."""

    name: str
    stage: int
    """Counted back from the last, which is -1."""
    size: tuple[int, ...] | None
    """The size of its frames, if it takes only one, as a transformer does."""

    @classmethod
    def for_cameras(cls, name: str, sizes: list[list[int]]) -> "Model":
        fixed = _config(name).fixed_input_size
        strides, shortest = _strides(name), min(map(min, sizes))
        stride = max((s for s in strides if ceil(shortest / s) >= GRID), default=min(strides))
        largest = map(max, zip(*sizes, strict=True))
        size = tuple(stride * max(GRID, ceil(side / stride)) for side in largest)
        return cls(name, -1 - strides[::-1].index(stride), size if fixed else None)

    def build(self, weights: dict[str, Tensor] | None = None) -> nn.Module:
        """Returns a network that gives a list of one map. Without `weights`, they are random."""
        options: dict[str, Any] = {"img_size": self.size} if self.size else {}
        if weights is not None:
            # With no other source left, timm cannot fall back on a pickle.
            sources = {"state_dict": weights, "hf_hub_id": None, "url": None, "file": None}
            options |= {"pretrained": True, "pretrained_cfg_overlay": sources}
        return _create(self.name, out_indices=(self.stage,), **options)

    def scaling(self) -> Tensor:
        """Returns the mean and the deviation of the colours that it was trained on, (2, 3)."""
        config = _config(self.name)
        return torch.tensor([config.mean, config.std])

    def download(self) -> dict[str, Tensor]:
        """Returns its published weights, from Hugging Face's cache if they are there."""
        config, hub = _config(self.name), need("huggingface_hub", "timm")
        if not config.hf_hub_id:
            raise refusal(self.name, "its weights are not published as safetensors")
        named = config.hf_hub_filename or ""
        file = named if named.endswith(".safetensors") else WEIGHTS_FILE
        try:
            # The client would otherwise wait on the network, even for a file that it has.
            cached = hub.try_to_load_from_cache(config.hf_hub_id, file)
            is_there = isinstance(cached, str)
            return load_file(cached if is_there else hub.hf_hub_download(config.hf_hub_id, file))
        except Exception as error:
            raise UnswayedError(
                f"cannot get {file} of {config.hf_hub_id} from Hugging Face: {_brief(error)}\n"
                "A new run needs the network once, or a copy of that model in the cache that "
                "HF_HUB_CACHE names. Only safetensors are read."
            ) from error


def refusal(name: str, cause: str | Exception) -> UnswayedError:
    cause = cause if isinstance(cause, str) else f"it raised {_brief(cause)}"
    return UnswayedError(
        f"timm:{name} cannot be the encoder, as {cause}. ResNets and plain ViTs are known to work."
    )


def _config(name: str) -> Any:
    """Takes only names in timm's own list, as it would read a folder or a hub for others."""
    timm = need("timm", "timm")
    if timm.is_model_pretrained(name):
        return timm.get_pretrained_cfg(name)
    near = get_close_matches(name, timm.list_pretrained(), n=3) or ["resnet18.a1_in1k"]
    raise UnswayedError(
        f"timm has no pretrained model {name!r}. Give one that timm.list_pretrained() lists, such "
        f"as {' or '.join(near)}."
    )


@cache
def _strides(name: str) -> list[int]:
    """Returns the pixels between neighbouring places, in the map of each stage."""
    network: Any = _create(name)
    # LeViT and its kin have this in older versions of timm.
    if any(hasattr(layer, "attention_bias_cache") for layer in network.modules()):
        raise refusal(name, "it keeps results that would be stale once its weights are loaded")
    return [stage["reduction"] for stage in network.feature_info.info]


def _create(name: str, **options: Any) -> nn.Module:
    timm = need("timm", "timm")
    try:
        with torch.random.fork_rng(devices=[]):  # Or a seed's other weights would depend on it.
            return timm.create_model(name, features_only=True, **options).eval()
    except Exception as error:
        raise refusal(name, error) from error


def _brief(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition('\n')[0]}"
