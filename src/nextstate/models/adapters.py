"""Loads a model that was trained with LoRA, without losing its update.

bfloat16 has eight bits of precision, so most of a small update is rounded away once it is merged into the weights.
Such a model's folder therefore has the merged weights in float32, and the adapter in a folder of its own.
"""

import importlib.util
import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from nextstate.core.files import read_text

ADAPTER = "adapter"
ADAPTER_CONFIG = "adapter_config.json"
_log = logging.getLogger(__name__)


def has_adapter(name: str | Path) -> bool:
    """Whether the model was trained with LoRA, so that its own weights have the update merged in."""
    return Path(name, ADAPTER).is_dir()


def base_of(name: str | Path) -> str | None:
    """Returns the Hub id or folder that the model's adapter applies to, or None if it has no usable adapter."""
    adapter_config = Path(name, ADAPTER, ADAPTER_CONFIG)
    if not adapter_config.is_file():
        return None
    base = str(json.loads(read_text(adapter_config))["base_model_name_or_path"])
    base_config = Path(base, "config.json")
    if importlib.util.find_spec("peft") is None:
        problem = "PEFT is not installed"
    elif not base_config.is_absolute():
        return base
    elif not base_config.is_file() or base_config.stat().st_mtime > adapter_config.stat().st_mtime:
        problem = f"its base {base} is gone or has been replaced"
    else:
        return base
    _log.warning("The merged weights of %s are used in place of its adapter, because %s.", name, problem)
    return None


def load_with_update(name: str | Path, dtype: Any, load: Callable[[str | Path, Any], Any]) -> Any:
    """Loads any model for use, by calling `load` with a name and a dtype.

    In bfloat16 an adapter is applied to its base, as it was in training. If it cannot be, the model runs in float32.
    """
    adapter = Path(name, ADAPTER)
    if dtype == torch.float32 or not (adapter / ADAPTER_CONFIG).is_file():
        return load(name, dtype)
    base = base_of(name)
    if base is None or has_adapter(base):
        return load(name, torch.float32)
    import peft

    return peft.PeftModel.from_pretrained(load(base, dtype), adapter).get_base_model()
