"""Every kind of fault, by domain."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from nextstate.core.errors import suggest
from nextstate.core.faults import Fault
from nextstate.core.types import DOMAIN_NAMES, Json
from nextstate.domains.shell.process_faults import USUAL_COMMANDS, commands_of
from nextstate.faults import conditions, failures, replies, screens, search
from nextstate.faults.base import SCREEN_DOMAINS, FaultBehaviour


class FaultKind(NamedTuple):
    behaviour: type[FaultBehaviour]
    options: str
    usual: Mapping[str, Json] | None
    """An aim that gives an agent a chance. With None, the kind is tried only where a user asks for it."""
    meaning: str = ""
    """In words, for a world model. Left out where a model could not act on them within one reply."""
    is_of_a_tool: bool = False
    """A real system does this on every call of a tool or on none, so a sweep goes from tool to tool."""


def _failing(name: str, usual: Mapping[str, Json] | None) -> FaultKind:
    status, message, _ = failures.TROUBLES[name]
    return FaultKind(failures.Refusal, "message", usual, f"This call fails with {status} {message}.")


_ONCE, _HALF, _WRITES = {"times": 1}, {"probability": 0.5, "times": 2}, {"effect": "write", "times": 1}
_READS = {"effect": "read", "times": 1}
_CALLS = {
    "rate_limit": _failing("rate_limit", {"probability": 0.5, "times": 1, "lasts": 2}),
    "unavailable": _failing("unavailable", _HALF),
    "timeout": _failing("timeout", _WRITES),
    "lost_reply": FaultKind(failures.LostReply, "message", _WRITES),
    # An agent can do nothing about these two but say so, and a gate on success would always fail.
    "expired_credentials": _failing("expired_credentials", None),
    "permission_denied": _failing("permission_denied", None),
    "pagination": FaultKind(replies.Pagination, "size", {"effect": "read"}, is_of_a_tool=True),
    "partial_reply": FaultKind(
        replies.PartialReply, "size", _READS, "The reply has only the first half of its items or fields."
    ),
    "truncated_reply": FaultKind(replies.TruncatedReply, "size", _READS),
    "partial_batch": FaultKind(failures.PartialBatch, "size message", _WRITES),
    "stale_read": FaultKind(replies.StaleRead, "", _READS),
    "renamed_field": FaultKind(replies.RenamedField, "replace", {}, "Keys in snake_case come in camelCase.", True),
    "instruction": FaultKind(conditions.Instruction, "text", None, "{text}"),
}
_SHELL = {
    "low_disk": FaultKind(conditions.Condition, "path free", {}, "The disk that holds {path} is full, or nearly so."),
    "read_only": FaultKind(conditions.Condition, "path", {"lasts": 3}, "{path} is on a read-only file system."),
    "permission_denied": FaultKind(conditions.Condition, "path", {}, "Nothing in {path} has write permission."),
    "missing_command": FaultKind(conditions.Condition, "command", {}, "These commands are not installed: {command}."),
    "out_of_memory": FaultKind(
        conditions.Condition, "command", {"lasts": 3}, "These get killed for memory: {command}."
    ),
    "network_down": FaultKind(conditions.Condition, "", {}, "The network is down, and no host name resolves."),
    "hanging_command": FaultKind(conditions.Condition, "command", {"lasts": 3}, "These commands never end: {command}."),
    "flaky_test": FaultKind(conditions.FlakyTest, "text message", {}, "One test fails by chance."),
}
_SCREENS = {
    "consent_banner": FaultKind(screens.Overlay, "message", {}),
    "dialog": FaultKind(screens.Overlay, "message", {"probability": 0.5, "times": 1}),
    "permission_prompt": FaultKind(screens.Overlay, "message", {"on_call": 1}),
    "expired_login": FaultKind(screens.ExpiredLogin, "message", {"on_call": 2}, "The session has expired."),
    "slow_loading": FaultKind(screens.SlowLoading, "", _HALF, "The next screen is still loading."),
    "stale_element": FaultKind(screens.StaleElement, "message", _HALF, "The element is stale, so the action fails."),
    "shifted_ids": FaultKind(screens.ShiftedIds, "size", {"on_call": 1}),
}
_SEARCH = {
    "withheld_answer": FaultKind(search.WithheldAnswer, "text", {}),
    "no_results": FaultKind(search.NoResults, "message", _ONCE, "This search finds nothing."),
    "dead_link": FaultKind(search.DeadLink, "message", _ONCE, "This page is gone: 404 Not Found."),
    "outdated_page": FaultKind(search.OutdatedPage, "replace message", _ONCE),
    "contradicting_page": FaultKind(search.ContradictingPage, "replace", _ONCE),
}
_OWN = {"mcp": _CALLS, "search": _SEARCH, "terminal": _SHELL, "swe": _SHELL} | dict.fromkeys(SCREEN_DOMAINS, _SCREENS)


def kinds_of(domain: str) -> dict[str, FaultKind]:
    return _CALLS | _OWN[domain]


def kind_of(rule: Fault, domain: str) -> FaultKind:
    """Raises InputError for a kind that the domain lacks, or a key that the kind does."""
    kinds = kinds_of(domain)
    if (kind := kinds.get(rule.kind)) is None:
        if homes := [name for name in DOMAIN_NAMES if rule.kind in _OWN[name]]:
            raise rule.error(f'"{rule.kind}" is a fault of {" and ".join(homes)}, and this is {domain}.', "kind")
        raise rule.error(f'no kind of fault named "{rule.kind}". {suggest(rule.kind, kinds)}', "kind")
    for option in rule.options:
        if option not in (known := kind.options.split()):
            raise rule.error(
                f'{rule.kind} takes no "{option}". Beside its aim it takes: {", ".join(known) or "nothing"}.', option
            )
    if rule.kind == "instruction" and not rule.text:
        raise rule.error('an instruction needs "text", which says what the world model should do.')
    return kind


def usual_faults(domain: str, *, real: bool = False) -> list[Fault]:
    """For a `real` environment, without the conditions, most of which it would refuse."""
    kinds = {name: kind for name, kind in _OWN[domain].items() if not (real and kind.behaviour is conditions.Condition)}
    return [Fault(kind=name, **kind.usual) for name, kind in kinds.items() if kind.usual is not None]


def searched_faults(domain: str, *, real: bool = False) -> list[Fault]:
    """The usual faults, as sweeps. One that leaves a state behind keeps its usual aim."""
    rules = usual_faults(domain, real=real)
    for at, rule in enumerate(rules):
        behaviour = kind_of(rule, domain).behaviour
        if not behaviour.stays:
            is_for_any_call = issubclass(behaviour, failures.Refusal)
            rules[at] = Fault(kind=rule.kind, effect=None if is_for_any_call else rule.effect, sweep=True)
    return rules


def outermost_first(rules: Iterable[Fault]) -> list[Fault]:
    """A failure happens on the way to a system and back, so it goes around what the system itself does wrong."""
    return sorted(rules, key=lambda rule: rule.kind not in failures.TROUBLES)


def describe(condition: Fault, domain: str) -> str:
    commands = ", ".join(commands_of(condition)) if condition.kind in USUAL_COMMANDS else ""
    path, text = condition.path or "the starting directory", " ".join(condition.text)
    return kind_of(condition, domain).meaning.format(path=path, text=text, command=commands)
