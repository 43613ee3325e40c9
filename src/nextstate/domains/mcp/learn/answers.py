"""Learns how a successful reply is put together from records, lists and the call's own values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from nextstate.core.values import is_number, is_prose, leaves
from nextstate.domains.mcp.learn.bindings import Binding
from nextstate.domains.mcp.learn.explain import Explainer
from nextstate.domains.mcp.learn.replay import ReplayedTurn
from nextstate.domains.mcp.learn.samples import ObservedValue, distinct
from nextstate.domains.mcp.learn.terms import Terms
from nextstate.domains.mcp.spec import McpTool, View
from nextstate.rules.expressions import Local, access, expression
from nextstate.rules.inspection import calls, loops
from nextstate.state.collection import LEFT_OUT

_CALLS_TO_TRUST_A_NOTE = 3


def page_terms(name: str, view: View) -> list[str]:
    terms = [f"{name}.total", f"{name}.count", f"{name}.more"]
    if view.size:
        page = f"{name}.start // {name}.size + 1"
        terms += [f"{name}.start", f"{name}.size", f"({page})", f"ceil({name}.total / {name}.size)"]
        terms += [f"max(1, ceil({name}.total / {name}.size))"]
        terms += [
            f"({following} if {name}.more else None)" for following in (f"{name}.start + {name}.count", f"{page} + 1")
        ]
    return terms


@dataclass
class Answers:
    tool: McpTool
    bindings: list[Binding]
    explainer: Explainer

    def learn(self, samples: Sequence[ObservedValue]) -> str | None:
        tool = self.tool
        if not samples:
            return None
        pages = [t for name, view in tool.shows.items() if view.where is not None for t in page_terms(name, view)]
        implicit = [b.name for b in self.bindings if b.kind.implicit and b.name in tool.shows and tool.effect == "read"]
        terms = self.explainer.terms
        stored = pages + [term for term in terms.stored if expression(term).names.isdisjoint(implicit)]
        self.explainer = replace(self.explainer, terms=replace(terms, stored=stored), least=1)
        self.explainer = replace(self.explainer, has_clock=tool.effect == "write" or tool.volatile)
        if implicit and (derived := self.explainer.explain(samples)) and loops(derived):
            return derived
        source = self._part(samples, [])
        if source is None or (tool.effect == "read" and calls(source, "fresh") and not tool.shows):
            return None
        uses_state = bool(expression(source).names - {"args", "item"}) or calls(source, "now")
        if tool.effect == "read" and not uses_state:
            return (
                source if distinct(s.value for s in samples) > 3 and all(is_number(s.value) for s in samples) else None
            )
        return source if tool.effect == "read" or tool.shows or tool.is_understood or _takes_a_note(samples) else None

    def _part(self, samples: Sequence[ObservedValue], path: list[str]) -> str | None:
        for name, view in self.tool.shows.items():
            if view.at == path and (source := self._view(name, view, samples)):
                return source
        within = any(view.at[: len(path)] == path for view in self.tool.shows.values())
        if not (within and all(isinstance(sample.value, dict) for sample in samples)):
            return self._value(samples, path)
        parts = []
        for name in dict.fromkeys(name for sample in samples for name in sample.value):
            column = [sample.holding(sample.value.get(name, LEFT_OUT)) for sample in samples]
            if (part := self._shown_field(path, name) or self._part(column, [*path, name])) is None:
                return None
            parts.append(f"{name!r}: {part}")
        return f"{{{', '.join(parts)}}}"

    def _value(self, samples: Sequence[ObservedValue], path: list[str]) -> str | None:
        source = self.explainer.explain(samples, path[-1] if path else "")
        if source is None or self.tool.effect == "write" or expression(source).names or calls(source, "fresh"):
            return source
        # A total that happened never to vary is not a constant.
        is_tally = is_number(samples[0].value) or samples[0].value in (False, None, [])
        paged = self.explainer.fitting(samples, path[-1] if path else "") if is_tally else None
        return paged or (None if is_tally and len(samples) < 10 else source)

    def _record(self, name: str) -> str | None:
        if all(binding.name != name for binding in self.bindings):
            return None
        return f"after.{name}" if self.tool.effect == "write" else name

    def _shown_field(self, path: list[str], field: str) -> str | None:
        for name, view in self.tool.shows.items():
            binding = next((binding for binding in self.bindings if binding.name == name), None)
            if binding and view.at == path and field in (view.fields or binding.kind.collection.fields):
                return access(self._record(name) or name, field)
        return None

    def _view(self, name: str, view: View, samples: Sequence[ObservedValue]) -> str | None:
        if view.many:
            return (
                f"{name}.rows" if view.where is not None and all(isinstance(s.value, list) for s in samples) else None
            )
        if (record := self._record(name)) is None:
            return None
        if view.bare and view.fields:
            return access(record, view.fields[0])
        fields = view.fields or next(b.kind.collection.fields for b in self.bindings if b.name == name)
        if not all(isinstance(sample.value, dict) and sample.value.keys() <= set(fields) for sample in samples):
            return None
        return f"pick({record}, {', '.join(map(repr, view.fields))})" if view.fields else record


def _takes_a_note(samples: Sequence[ObservedValue]) -> bool:
    """Nothing but prose goes in, so there is no name, path or amount for the system to refuse."""
    arguments = [sample.scope.lookup("args") for sample in samples]
    return distinct(arguments) >= _CALLS_TO_TRUST_A_NOTE and all(map(is_prose, leaves(arguments)))


def learn_structured(moments: list[ReplayedTurn]) -> str | None:
    """How MCP's structured content follows from the text."""
    replies = [(moment.step.reply, moment.step.observation.structured, moment.scope) for moment in moments]
    samples = [
        ObservedValue(Local("reply", reply, scope), content) for reply, content, scope in replies if content is not None
    ]
    return Explainer(Terms(given=["reply"]), least=1, has_clock=False, doubts_numbers=False).explain(samples)
