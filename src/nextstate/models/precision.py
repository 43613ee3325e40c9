"""Decides where bfloat16 is faster than float32."""

from typing import Any

import torch

_LEAST_WIDTH_ON_A_CPU = 512


def gpu_has_bfloat16() -> bool:
    return bool(torch.cuda.is_available() and torch.cuda.is_bf16_supported())


def gains_by_bfloat16(config: Any) -> bool:
    """Returns whether this model runs faster in bfloat16 here.

    A CPU that has the instructions multiplies over twice as fast, but a narrow model spends its time elsewhere.
    """
    if torch.accelerator.is_available():
        return gpu_has_bfloat16()
    abilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    is_wide = config.get_text_config().hidden_size >= _LEAST_WIDTH_ON_A_CPU
    return is_wide and any(abilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def dtype_for_use(config: Any) -> Any:
    return torch.bfloat16 if gains_by_bfloat16(config) else torch.float32
