"""One package for each domain: its actions, its prompts, the facts that it tracks and its checks."""

import importlib

from nextstate.core.errors import InputError, suggest
from nextstate.domains.base import Domain

DOMAINS = ("mcp",)


def get_domain(name: str) -> Domain:
    if name not in DOMAINS:
        raise InputError(f'There is no domain named "{name}". {suggest(name, DOMAINS)}')
    domain: Domain = importlib.import_module(f"{__name__}.{name}").DOMAIN
    return domain
