"""One package for each family of domains: its actions, its prompts, the facts that it tracks and its checks."""

import importlib

from nextstate.core.errors import InputError, suggest
from nextstate.domains.base import Domain

_PACKAGES = {
    "mcp": "mcp",
    "search": "search",
    **dict.fromkeys(("terminal", "swe"), "shell"),
    **dict.fromkeys(("android", "web", "os"), "screens"),
}


def get_domain(name: str) -> Domain:
    if name not in _PACKAGES:
        raise InputError(f'There is no domain named "{name}". {suggest(name, _PACKAGES)}')
    domains: list[Domain] = importlib.import_module(f"{__name__}.{_PACKAGES[name]}").DOMAINS
    return next(domain for domain in domains if domain.name == name)
