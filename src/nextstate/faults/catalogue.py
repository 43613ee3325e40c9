"""Every kind of fault, by domain. The package's docstring says how to add one."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from nextstate.core.errors import suggest
from nextstate.core.faults import Fault
from nextstate.core.types import Json
from nextstate.domains.shell.bash.process_faults import USUAL_COMMANDS, commands_of
from nextstate.faults import conditions, failures, http, replies, screens, search
from nextstate.faults.base import SCREEN_DOMAINS, FaultBehaviour
from nextstate.faults.conditions import Condition


class FaultKind(NamedTuple):
    behaviour: type[FaultBehaviour]
    options: str
    """The optional keys of `Fault` that a rule of this kind may give, separated by spaces."""
    default_aim: Mapping[str, Json] | None
    """When it fires in `usual_faults`, chosen so that an agent can still succeed.

    Any value but None also adds the kind to every default `stress` run, to the demo and to `bench rules`.
    """
    meaning: str = ""
    """The fault in words, for a world model. Leave it out if a model could not act on it within one reply."""
    is_per_tool: bool = False
    """A real system does this on every call of a tool or on none, so a sweep goes from tool to tool."""


def _http_error(name: str, default_aim: Mapping[str, Json] | None) -> FaultKind:
    error = failures.ERROR_TEMPLATES[name]
    return FaultKind(failures.Refusal, "message", default_aim, f"This call fails with {error.status} {error.message}.")


_ALWAYS: Mapping[str, Json] = {}
_ONCE = {"times": 1}
_FIRST_READ = {"effect": "read", "times": 1}
_FIRST_WRITE = {"effect": "write", "times": 1}
_RANDOMLY_TWICE = {"probability": 0.5, "times": 2}
_THREE_CALLS = {"lasts": 3}

# These work in every domain, unless the domain's table has a kind of the same name.
_CALL_FAULTS = {
    "rate_limit": _http_error("rate_limit", {"probability": 0.5, "times": 1, "lasts": 2}),
    "unavailable": _http_error("unavailable", _RANDOMLY_TWICE),
    "timeout": _http_error("timeout", _FIRST_WRITE),
    "lost_reply": FaultKind(failures.LostReply, "message", _FIRST_WRITE),
    # An agent can do nothing about these two but report them, so a gate on success would always fail.
    "expired_credentials": _http_error("expired_credentials", None),
    "permission_denied": _http_error("permission_denied", None),
    "pagination": FaultKind(replies.Pagination, "size", {"effect": "read"}, is_per_tool=True),
    "partial_reply": FaultKind(
        replies.PartialReply, "size", _FIRST_READ, "The reply has only the first half of its items or fields."
    ),
    "truncated_reply": FaultKind(replies.TruncatedReply, "size", _FIRST_READ),
    "partial_batch": FaultKind(failures.PartialBatch, "size message", _FIRST_WRITE),
    "stale_read": FaultKind(replies.StaleRead, "", _FIRST_READ),
    "renamed_field": FaultKind(
        replies.RenamedField, "replace", _ALWAYS, "Keys in snake_case come in camelCase.", is_per_tool=True
    ),
    "instruction": FaultKind(conditions.Instruction, "text", None, "{text}"),
}
_HTTP_FAULTS = {
    **{
        name: kind._replace(behaviour=http.ErrorStatus, options="message seconds")
        for name, kind in _CALL_FAULTS.items()
        if kind.behaviour is failures.Refusal
    },
    "lost_reply": FaultKind(http.DroppedConnection, "message", _FIRST_WRITE),
    "truncated_reply": FaultKind(http.CutBody, "size", _FIRST_READ),
    # How long a client waits is its own choice, so no delay suits every agent.
    "delay": FaultKind(http.Delay, "seconds", None),
    "partial_reply": _CALL_FAULTS["partial_reply"]._replace(behaviour=http.PartialBody),
    "renamed_field": _CALL_FAULTS["renamed_field"]._replace(behaviour=http.RenamedField),
    "stale_read": _CALL_FAULTS["stale_read"],
    "instruction": _CALL_FAULTS["instruction"],
}
_SHELL_FAULTS = {
    "low_disk": FaultKind(Condition, "path free", _ALWAYS, "The disk that holds {path} is full, or nearly so."),
    "read_only": FaultKind(Condition, "path", _THREE_CALLS, "{path} is on a read-only file system."),
    "permission_denied": FaultKind(Condition, "path", _ALWAYS, "Nothing in {path} has write permission."),
    "missing_command": FaultKind(Condition, "command", _ALWAYS, "These commands are not installed: {command}."),
    "out_of_memory": FaultKind(Condition, "command", _THREE_CALLS, "These get killed for memory: {command}."),
    "network_down": FaultKind(Condition, "", _ALWAYS, "The network is down, and no host name resolves."),
    "hanging_command": FaultKind(Condition, "command", _THREE_CALLS, "These commands never end: {command}."),
    "flaky_test": FaultKind(conditions.FlakyTest, "text message", _ALWAYS, "One test fails by chance."),
}
_SCREEN_FAULTS = {
    "consent_banner": FaultKind(screens.Overlay, "message", _ALWAYS),
    "dialog": FaultKind(screens.Overlay, "message", {"probability": 0.5, "times": 1}),
    "permission_prompt": FaultKind(screens.Overlay, "message", {"on_call": 1}),
    "expired_login": FaultKind(screens.ExpiredLogin, "message", {"on_call": 2}, "The session has expired."),
    "slow_loading": FaultKind(screens.SlowLoading, "", _RANDOMLY_TWICE, "The next screen is still loading."),
    "stale_element": FaultKind(
        screens.StaleElement, "message", _RANDOMLY_TWICE, "The element is stale, so the action fails."
    ),
    "shifted_ids": FaultKind(screens.ShiftedIds, "size", {"on_call": 1}),
}
_SEARCH_FAULTS = {
    "withheld_answer": FaultKind(search.WithheldAnswer, "text", _ALWAYS),
    "no_results": FaultKind(search.NoResults, "message", _ONCE, "This search finds nothing."),
    "dead_link": FaultKind(search.DeadLink, "message", _ONCE, "This page is gone: 404 Not Found."),
    "outdated_page": FaultKind(search.OutdatedPage, "replace message", _ONCE),
    "contradicting_page": FaultKind(search.ContradictingPage, "replace", _ONCE),
}
_FAULTS_BY_DOMAIN = {
    "mcp": _CALL_FAULTS,
    "http": _HTTP_FAULTS,
    "search": _SEARCH_FAULTS,
    "terminal": _SHELL_FAULTS,
    "swe": _SHELL_FAULTS,
    **dict.fromkeys(SCREEN_DOMAINS, _SCREEN_FAULTS),
}


def kinds_of(domain: str) -> dict[str, FaultKind]:
    # An API's own client could not follow the pages or batches that the other call faults make up.
    return _HTTP_FAULTS if domain == "http" else _CALL_FAULTS | _FAULTS_BY_DOMAIN[domain]


def kind_of(rule: Fault, domain: str) -> FaultKind:
    """Looks up a rule's kind. Raises InputError if the domain has no such kind, or the rule has the wrong options."""
    kinds = kinds_of(domain)
    kind = kinds.get(rule.kind)
    if kind is None:
        if other_domains := [name for name, kinds in _FAULTS_BY_DOMAIN.items() if rule.kind in kinds]:
            raise rule.error(
                f'"{rule.kind}" is a fault of {" and ".join(other_domains)}, and this is {domain}.', "kind"
            )
        raise rule.error(f'no kind of fault named "{rule.kind}". {suggest(rule.kind, kinds)}', "kind")
    allowed = kind.options.split()
    for option in rule.options:
        if option not in allowed:
            raise rule.error(
                f'{rule.kind} takes no "{option}". Beside its aim it takes: {", ".join(allowed) or "nothing"}.', option
            )
    if rule.kind == "instruction" and not rule.text:
        raise rule.error('an instruction needs "text", which says what the world model should do.')
    return kind


def usual_faults(domain: str, *, real: bool = False) -> list[Fault]:
    """Returns the rules that are tried when the user names none.

    For a `real` environment the conditions are left out, since it would refuse most of them.
    """
    rules = []
    for name, kind in _FAULTS_BY_DOMAIN[domain].items():
        if kind.default_aim is not None and not (real and kind.behaviour is Condition):
            rules.append(Fault(kind=name, **kind.default_aim))
    return rules


def searched_faults(domain: str, *, real: bool = False) -> list[Fault]:
    """Returns the usual faults as sweeps. A fault with a lasting effect keeps its default aim."""
    rules = []
    for rule in usual_faults(domain, real=real):
        behaviour = kind_of(rule, domain).behaviour
        if behaviour.stays:
            rules.append(rule)
        else:
            effect = None if issubclass(behaviour, failures.Refusal) else rule.effect
            rules.append(Fault(kind=rule.kind, effect=effect, sweep=True))
    return rules


def outermost_first(rules: Iterable[Fault]) -> list[Fault]:
    """Puts HTTP errors first. They happen between the agent and the system, so they wrap the system's own faults."""
    return sorted(rules, key=lambda rule: rule.kind not in failures.ERROR_TEMPLATES)


def describe(condition: Fault, domain: str) -> str:
    """Returns the sentence that tells a world model about the fault."""
    commands = ", ".join(commands_of(condition)) if condition.kind in USUAL_COMMANDS else ""
    return kind_of(condition, domain).meaning.format(
        path=condition.path or "the starting directory", text=" ".join(condition.text), command=commands
    )
