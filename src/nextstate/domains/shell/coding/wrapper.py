"""What a harness does to a command's output before the agent sees it, and how to undo that."""

import json
from typing import Literal, NamedTuple

from nextstate.core.files import Settings
from nextstate.core.types import Observation
from nextstate.domains.shell.coding.templates import VARYING, fill, slots_in

_PLAIN_FAILURE = "[exit code {status}]"
_PLAIN_TIMEOUT = "[stopped after 120 seconds]"


class Printed(NamedTuple):
    """How a command ended."""

    output: str
    status: int | None = 0
    """None if a reply does not show it."""
    timed_out: bool = False


class Cut(Settings):
    """How long output is shortened."""

    head: int
    tail: int = 0
    unit: Literal["characters", "lines"] = "characters"
    marker: str = ""
    """What stands between the two. `{count}` is how much is left out, in the unit that the marker names."""
    template: str | None = None
    """What stands around them, if that is not the usual wording."""

    def pieces(self, text: str) -> list[str]:
        return text.splitlines(keepends=True) if self.unit == "lines" else list(text)

    def shorten(self, text: str) -> str | None:
        """Returns None if the text is short enough."""
        if (text.count("\n") + 1 if self.unit == "lines" else len(text)) <= self.head + self.tail:
            return None
        pieces = self.pieces(text)
        end = len(pieces) - self.tail
        left_out = "".join(pieces[self.head : end])
        if not left_out:
            return None
        count = len(left_out.splitlines()) if "line" in self.marker.lower() else len(left_out)
        return "".join([*pieces[: self.head], fill(self.marker, {"count": count}), *pieces[end:]])


class Wrapper(Settings):
    """How a shell tool replies. None stands for what the recordings do not show.

    A wording may have the slots `{output}`, `{status}`, `{command}`, `{cwd}` and `{varying}`.
    """

    is_bash: bool = True
    """False for another shell, such as PowerShell. Code then answers none of its commands."""
    success: str = "{output}"
    failure: str | None = None
    empty: str | None = None
    """The reply to a success with no output."""
    empty_failure: str | None = None
    timeout: str | None = None
    flags_failure: bool = True
    """A failure has `is_error`."""
    is_json: bool = False
    """The output is escaped as in a JSON string."""
    trims_end: bool = False
    trims_start: bool | None = False
    line_end: Literal["\n", "\r\n"] = "\n"
    keeps_tabs: bool = True
    """False for a screen, on which a tab may have become spaces."""
    columns: int | None = None
    """The width of the terminal that commands print to, or 0 for a pipe."""
    keeps_shell: bool | None = None
    """The working directory and the variables last from one call to the next."""
    longest: int = 2000
    """Output of up to this many characters, and `most_lines` lines, is known to be shown whole."""
    most_lines: int = 250
    cut: Cut | None = None

    def wrap(self, printed: Printed, *, command: str = "", cwd: str = "", may_guess: bool = True) -> Observation | None:
        """Returns the reply. Without `may_guess` it is None where it needs something that is not known."""
        body = printed.output.rstrip() if self.trims_end else printed.output
        if self.trims_start:
            body = body.lstrip()
        body = body.replace("\n", self.line_end)
        template = self._template(printed, is_empty=not body)
        is_known = template is not None and (self.keeps_tabs or "\t" not in body)
        if self.trims_start is None and body[:1].isspace():
            is_known = False
        if template is None:
            template = self._plainest_template(printed)
        if self.cut and (shortened := self.cut.shorten(body)):
            body, template = shortened, self.cut.template or template
            is_known = is_known and VARYING not in self.cut.marker
            body = body.replace(VARYING, "0")
        elif not self.cut and (len(body) > self.longest or body.count("\n") > self.most_lines):
            is_known = False
        if not may_guess and (not is_known or VARYING in template):
            return None
        if self.is_json:
            body, command = json.dumps(body, ensure_ascii=False)[1:-1], json.dumps(command)[1:-1]
        values = {"output": body, "status": printed.status or 0, "command": command, "cwd": cwd, "varying": 0}
        has_failed = printed.timed_out or bool(printed.status)
        return Observation(fill(template, values), is_error=has_failed and self.flags_failure, source="code")

    def _template(self, printed: Printed, *, is_empty: bool) -> str | None:
        if printed.timed_out:
            return self.timeout
        if printed.status:
            return self.empty_failure if is_empty else self.failure
        return self.empty if is_empty else self.success

    def _plainest_template(self, printed: Printed) -> str:
        notice = "{output}\n" if self.trims_end and printed.output.strip() else "{output}"
        if self.is_json:
            notice = "{output}"
        if printed.timed_out:
            return fill(self.success, {"output": notice + _PLAIN_TIMEOUT, "status": 124})
        if not printed.status or "{status}" in self.success:
            return self.success
        return self.failure or fill(self.success, {"output": notice + _PLAIN_FAILURE})

    def unwrap(self, reply: Observation) -> Printed | None:
        """Returns what a reply shows, which may be trimmed or cut. It is None if the reply has another form."""
        if (slots := slots_in(self.timeout or self._plainest_template(_HUNG), reply.text)) is not None:
            return Printed(self._unescaped(slots.get("output", "")), None, timed_out=True)
        failures = [self.empty_failure, self.failure or self._plainest_template(_FAILED)]
        with_status = [template for template in failures if template and "{status}" in template]
        for template in [*with_status, self.empty, self.success, self.cut and self.cut.template]:
            if (slots := slots_in(template or None, reply.text)) is not None:
                return Printed(self._unescaped(slots.get("output", "")), self._status(slots, reply))
        return None

    def _status(self, slots: dict[str, str], reply: Observation) -> int | None:
        if "status" in slots:
            return int(slots["status"])
        if self.flags_failure:
            return int(reply.is_error)
        return 0 if "{status}" in (self.failure or "") else None

    def _unescaped(self, body: str) -> str:
        if self.is_json:
            try:
                body = json.loads(f'"{body}"', strict=False)
            except ValueError:
                return body
        body = body.replace(self.line_end, "\n")
        return f"{body}\n" if self.trims_end and body else body

    def is_whole(self, output: str) -> bool:
        """Whether this output, taken from a reply, is sure not to have been cut."""
        if self.cut:
            return slots_in(f"{{head}}{self.cut.marker}{{tail}}", output) is None
        return len(output) <= self.longest + 1 or not mentions_a_cut(output)


def mentions_a_cut(text: str) -> bool:
    return any(word in text.lower() for word in CUT_WORDS)


CUT_WORDS = ("truncated", "elided", "omitted", "clipped", "output cut")
_HUNG = Printed("", None, timed_out=True)
_FAILED = Printed("", 1)

OWN_WRAPPER = Wrapper(
    failure="{output}" + _PLAIN_FAILURE,
    empty="",
    empty_failure=_PLAIN_FAILURE,
    timeout="{output}" + _PLAIN_TIMEOUT,
    columns=0,
    keeps_shell=False,
    cut=Cut(head=30_000, marker="\n[output cut]", template="{output}"),
)
"""That of the real swe environment in this package."""
