"""Learns a shell tool's `Wrapper` from its commands and replies alone."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from nextstate.core.types import Json, Observation
from nextstate.core.values import parse_or_text
from nextstate.domains.shell.bash.interpreter import analyse
from nextstate.domains.shell.coding.templates import NUMBER, VARYING, fill, slots_in
from nextstate.domains.shell.coding.wrapper import CUT_WORDS, Cut, Printed, Wrapper, mentions_a_cut

_NEARLY_ALL = 0.8
_MOST_WRAPPER_LINES = 8
_WIDTHS = (80, 100, 120, 160, 200, 1000)
_STATUS = re.compile(r"(?i)((?:exit|return|status|\bcode|\brc)[a-z_ ]{0,20}[\"'>:= ]{1,4})(-?\d{1,3})\b")
_NOTICE = r"[A-Za-z_ :=>]{2,60}\{status\}(?:</\w+>|[\]).:]{0,2})"
_NOTICE_AT_END = re.compile(rf"(?:[\[(<]|^){_NOTICE}\n*\Z", re.M)
_NOTICE_AT_START = re.compile(rf"\A[\[(<]?{_NOTICE}(?:\n|\Z)")
_FOLDER = re.compile(r"(?i)((?:directory|cwd)\W{1,3}?)/[^\s\]<)\"]*")
_TAG = re.compile(r"</?\w+>\n?")
_LOOKS_LIKE_MARKUP = re.compile(r"\s*(<.*>|\[.*\]|```\w*|.*\{(status|command)\}.*|(?i:output|stdout):)\s*")
_FIELD = re.compile(r"[A-Z][\w ]*: .*\s*")
_OUTPUT_LABEL = re.compile(r"(?im)^(?:output|stdout|result): ")
_SAYS_EMPTY = re.compile(r"(?i)[^\n]{0,60}\b(no|any|without) (output|content)\b[^\n]{0,30}\n?")
_SAYS_TIMEOUT = re.compile(r"(?i)(timed out|timeout|stopped|terminated|killed)\D{0,40}\d+(\.\d+)? ?(s|ms|m|sec\w*)\b")
_SAYS_FAILURE = re.compile(r"^Traceback \(most|: No such file or directory\s*$|: command not found\s*$", re.M)
_SILENT = frozenset("cd chmod cp export mkdir mv rm touch true".split())
_PLAIN_LISTING = re.compile(r"(cd \S+ && )?ls( -[aAF]+)?( [\w./][\w./-]*)?")


class Exchange(NamedTuple):
    command: str
    reply: Observation


def learn_wrapper(exchanges: Sequence[Exchange]) -> Wrapper:
    exchanges = _with_command_slots(exchanges)
    texts = list(dict.fromkeys(exchange.reply.text for exchange in exchanges if not _is_special(exchange.reply.text)))
    json_template = _json_template(texts)
    success = json_template or _text_template(texts, exchanges)
    wrapper = Wrapper(success=success, is_json=json_template is not None)
    if "{status}" not in success:
        wrapper.failure = _failure_template(success, exchanges)
    _learn_white_space(wrapper, exchanges)
    _learn_failures(wrapper, exchanges)
    _learn_empty(wrapper, exchanges)
    _learn_timeout(wrapper, exchanges)
    _learn_cut(wrapper, exchanges)
    _learn_terminal(wrapper, exchanges)
    return wrapper


def _with_command_slots(exchanges: Sequence[Exchange]) -> Sequence[Exchange]:
    """Puts `{command}` in the replies of a harness that repeats each command, as in "Command: ls"."""
    changed = []
    for command, reply in exchanges:
        spellings = "|".join(map(re.escape, [command, json.dumps(command)[1:-1]]))
        echo = rf'(?s)\A(.{{0,200}}?(?:[:$>] ?"?|\A))(?:{spellings})(?=["<\n])'
        changed.append(Exchange(command, replace(reply, text=re.sub(echo, r"\1{command}", reply.text))))
    echoes = sum("{command}" in reply.text for _, reply in changed)
    return changed if echoes >= _NEARLY_ALL * len(exchanges) else exchanges


def _is_special(text: str) -> bool:
    return bool(_SAYS_EMPTY.fullmatch(text)) or _timeout_notice(text) is not None or _cut_marker(text) is not None


def _commonest(values: Iterable[str]) -> tuple[str, int]:
    return next(iter(Counter(values).most_common(1)), ("", 0))


def _with_slots(text: str) -> str:
    return _FOLDER.sub(r"\1{cwd}", _STATUS.sub(r"\1{status}", text))


def _shared_wording(texts: Sequence[str]) -> tuple[str, int]:
    """Returns the commonest wording, with slots for the numbers that differ, and how many of the texts have it."""
    texts = [_with_slots(text) for text in texts]
    shape, count = _commonest(re.sub(NUMBER, VARYING, text) for text in texts)
    numbers = [re.findall(NUMBER, text) for text in texts if re.sub(NUMBER, VARYING, text) == shape]
    values = iter(column[0] if len(set(column)) == 1 else VARYING for column in zip(*numbers, strict=True))
    return re.sub(re.escape(VARYING), lambda _: next(values, VARYING), shape), count


def _json_template(texts: Sequence[str]) -> str | None:
    """Returns the template of replies that are JSON objects. The output is the field that varies most."""
    objects = {text: value for text in texts if isinstance(value := parse_or_text(text), dict)}
    if not objects or len(objects) < _NEARLY_ALL * len(texts):
        return None
    fields = Counter(key for key, _ in {pair for value in objects.values() for pair in _strings(value)})
    if not fields:
        return None
    key = max(sorted(fields), key=lambda name: (name in ("output", "stdout"), fields[name]))
    field = re.compile(rf'("{re.escape(key)}":\s*")(?:[^"\\]|\\.)*"')
    template, _ = _shared_wording([field.sub(r'\1{output}"', text, count=1) for text in objects])
    return template if "{output}" in template and (len(objects) > 2 or "{status}" in template) else None


def _strings(value: dict[str, Json]) -> Iterable[tuple[str, str]]:
    for key, item in value.items():
        if isinstance(item, dict):
            yield from _strings(item)
        elif isinstance(item, str):
            yield key, item


def _text_template(texts: Sequence[str], exchanges: Sequence[Exchange]) -> str:
    """Returns the lines that nearly all replies begin and end with, around `{output}`."""
    programs = {exchange.command.rpartition("&& ")[2].partition(" ")[0] for exchange in exchanges}
    is_varied = len(texts) > 2 and len(programs) > 2
    replies = [text.splitlines(keepends=True) for text in texts]
    has_fields = sum(bool(_OUTPUT_LABEL.search(text[:1000])) for text in texts) >= _NEARLY_ALL * len(texts)

    def may_be_wrapper(line: str) -> bool:
        if has_fields and _FIELD.fullmatch(line):
            return not _OUTPUT_LABEL.match(line)
        return is_varied or bool(_LOOKS_LIKE_MARKUP.fullmatch(line))

    head = _shared_lines(replies, may_be_wrapper)
    bodies = [lines[len(head) :] for lines in replies]
    tail = _shared_lines([lines[::-1] for lines in bodies], may_be_wrapper)
    while tail and not tail[-1].strip():
        tail.pop()
    labels = (_OUTPUT_LABEL.match(lines[0]) for lines in bodies if lines and has_fields)
    label, _ = _commonest(found[0] for found in labels if found)
    template = "".join(head) + label + "{output}" + "".join(reversed(tail))
    statuses = [(slots_in(template, text) or {}).get("status") for text in texts]
    if "{status}" in template and "0" not in statuses:
        return "{output}"  # Only failures were seen, and a success may not state its status.
    return template


def _shared_lines(replies: Sequence[list[str]], may_be_wrapper: Callable[[str], bool]) -> list[str]:
    shared = []
    for at in range(_MOST_WRAPPER_LINES):
        lines = [lines[at] for lines in replies if at < len(lines)]
        # Output that does not end its line runs into the tag that follows it.
        line, count = _shared_wording([re.sub(r"^[^<\n]+(?=</\w+>$)", "", line[-300:]) for line in lines])
        has_words = re.search(r"[A-Za-z`=-]", line.replace(VARYING, "")) or not line.strip()
        if not count or count < _NEARLY_ALL * len(replies) or not has_words:
            break
        if not may_be_wrapper(line):
            break
        shared.append(line)
    return shared


def _failure_template(success: str, exchanges: Sequence[Exchange]) -> str | None:
    """Finds a notice of the status that only failures have, at the start or at the end of the output."""
    templates = []
    for _, reply in exchanges:
        body = (slots_in(success, reply.text) or {}).get("output", "")
        first, last = _with_slots(body[:100]), _with_slots(body[-100:])
        if notice := _NOTICE_AT_END.search(last):
            templates.append(("{output}" + notice[0], reply.is_error))
        if notice := _NOTICE_AT_START.search(first):
            templates.append((notice[0].rstrip("\n") + "\n{output}", reply.is_error))
    template, count = _commonest(template for template, _ in templates)
    flagged = sum(reply.is_error and not _is_special(reply.text) for _, reply in exchanges)
    is_set_apart = template.startswith(("{output}[", "{output}(", "{output}<"))
    if 2 * count < flagged or not (count > 1 or is_set_apart or (template, True) in templates):
        return None
    return fill(success, {"output": template})


def _learn_white_space(wrapper: Wrapper, exchanges: Sequence[Exchange]) -> None:
    """Tells the line ends that are the output's from those that the harness puts after it."""
    bodies: dict[str, list[str]] = {"success": [], "failure": []}
    for _, reply in exchanges:
        printed = None if _is_special(reply.text) else wrapper.unwrap(reply)
        if printed:
            is_failure = slots_in(wrapper.failure, reply.text) is not None
            bodies["failure" if is_failure else "success"].append(printed.output)
    everything = "".join(bodies["success"] + bodies["failure"])
    if 2 * everything.count("\r\n") > everything.count("\n"):
        wrapper.line_end = "\r\n"
    written = [body for body in bodies["success"] or bodies["failure"] if body.strip()]
    blank = [body for body in bodies["success"] if not body.strip()]
    unended = sum(_ending(body) == min(blank, default="") for body in written)
    wrapper.trims_end = unended > _NEARLY_ALL * len(written)
    for kind, outputs in bodies.items():
        ending, _ = _commonest(_ending(body) for body in outputs if body.strip())
        separator = ending if wrapper.trims_end else ending.removeprefix(wrapper.line_end)
        if not wrapper.is_json and (template := getattr(wrapper, kind)):
            setattr(wrapper, kind, template.replace("{output}", "{output}" + separator))
    if wrapper.trims_end and not any(body[0].isspace() for body in written):
        wrapper.trims_start = None


def _ending(body: str) -> str:
    return body[len(body.rstrip("\r\n")) :]


def _shown(wrapper: Wrapper, exchanges: Sequence[Exchange]) -> list[tuple[Exchange, Printed]]:
    pairs = [(exchange, wrapper.unwrap(exchange.reply)) for exchange in exchanges]
    return [(exchange, printed) for exchange, printed in pairs if printed and not _is_special(exchange.reply.text)]


def _learn_failures(wrapper: Wrapper, exchanges: Sequence[Exchange]) -> None:
    shown = _shown(wrapper, exchanges)
    if "{status}" in wrapper.success:
        # Errors in a field of their own cannot be told from the rest of the output.
        wrapper.failure = None if "stderr" in wrapper.success else wrapper.success
    failures = [exchange.reply for exchange, printed in shown if printed.status]
    if wrapper.failure is None and "{status}" not in wrapper.success:
        for (command, reply), printed in shown:
            if not reply.is_error and not re.search(r"[|;\n]", command) and _SAYS_FAILURE.search(printed.output):
                failures.append(reply)
        wrapper.failure = wrapper.success if failures else None
    wrapper.flags_failure = 2 * sum(reply.is_error for reply in failures) > len(failures)
    if not failures:
        wrapper.flags_failure = "{status}" not in wrapper.success


def _learn_empty(wrapper: Wrapper, exchanges: Sequence[Exchange]) -> None:
    successes: list[str] = []
    failures: list[str] = []
    for command, reply in exchanges:
        printed = wrapper.unwrap(reply)
        output = printed.output if printed else reply.text
        has_failed = printed.status if printed else reply.is_error
        if (
            output.strip() in ("", "(empty)")
            or _SAYS_EMPTY.fullmatch(output)
            or _NOTICE_AT_START.fullmatch(_with_slots(output))
        ):
            (failures if has_failed else successes).append(reply.text)
        elif not has_failed and output.count("\n") <= 1 and ": " not in output and _is_silent(command):
            successes.append(reply.text)
    if successes:
        wrapper.empty, _ = _shared_wording(successes)
    if failures:
        wrapper.empty_failure, _ = _shared_wording(failures)
    if wrapper.failure == wrapper.success and ("{status}" in wrapper.success or not wrapper.flags_failure):
        wrapper.empty = wrapper.empty_failure if wrapper.empty is None else wrapper.empty
        wrapper.empty_failure = wrapper.empty if wrapper.empty_failure is None else wrapper.empty_failure


def _is_silent(command: str) -> bool:
    analysis = analyse(command)
    if analysis is None or not analysis.commands:
        return False
    is_redirected = len(analysis.commands) == 1 and any(redirect.is_write for redirect in analysis.redirects)
    silent = _SILENT | {"cat", "echo", "printf"} if is_redirected and "2>" not in command else _SILENT
    return all(call.name in silent and "-v" not in call.args for call in analysis.commands)


def _timeout_notice(text: str) -> str | None:
    """Returns the first or last lines of a reply, if they say that the command ran out of time."""
    opening = re.match(r"<(\w+)>.*?</\1>\n|[^\n]*\n?", text, re.S)
    closing = re.search(r"(\[[^\[\n]*\]|[^\n]*)\n?\Z", text[-300:])
    notices = [found[0] for found in (opening, closing) if found and not found[0].startswith(("{", "<output>"))]
    return next((notice for notice in notices if _SAYS_TIMEOUT.search(notice) and "Error:" not in notice[1:]), None)


def _learn_timeout(wrapper: Wrapper, exchanges: Sequence[Exchange]) -> None:
    for command, reply in exchanges:
        if notice := _timeout_notice(reply.text):
            is_first = reply.text.startswith(notice)
            rest = reply.text.removeprefix(notice) if is_first else reply.text.removesuffix(notice)
            slots = slots_in(wrapper.success, rest)
            if slots is not None and slots.get("status") != "0":
                body = fill(wrapper.success, {"status": slots.get("status", "")})
                notice = re.sub(r"\b[0-9a-f]{12,}\b", VARYING, notice.replace(command, "{command}"))
                wrapper.timeout = notice + body if is_first and rest else body + notice
                return


def _cut_marker(text: str) -> re.Match[str] | None:
    """Finds a notice that text is left out, with the tags and the line ends around it."""
    if len(text) < 1000 or not mentions_a_cut(text):
        return None
    words = "|".join(CUT_WORDS)
    in_brackets = rf"(?:\.\.\. ?)?[\[(<][^\n\[(<]{{0,60}}(?:{words})[^\n\])>]{{0,100}}[\])>](?: ?\.\.\.)?"
    notice = rf"{in_brackets}|^[.\d][\w .]{{0,40}}(?:{words})[\w .]{{0,40}}$"
    found = re.finditer(rf"(?im)\n*(?:^</?\w+>\n)*(?:{notice})(?:\n\d+ [a-z ]+$)?(?:\n</?\w+>$)*\n*", text)
    return next((marker for marker in found if marker.start() > 400 and not re.search("[\"'=]", marker[0])), None)


def _learn_cut(wrapper: Wrapper, exchanges: Sequence[Exchange]) -> None:
    whole = [printed.output for _, printed in _shown(wrapper, exchanges)]
    wrapper.longest = max([wrapper.longest, *map(len, whole)])
    wrapper.most_lines = max([wrapper.most_lines, *(output.count("\n") for output in whole)])
    cuts = [cut for _, reply in exchanges if (cut := _cut_in(wrapper, reply))]
    for cut in cuts:
        if 2 * cuts.count(cut) > len(cuts) and not any(cut.shorten(output.rstrip("\n")) for output in whole):
            wrapper.cut = cut
            return


def _cut_in(wrapper: Wrapper, reply: Observation) -> Cut | None:
    """Returns the cut that explains a reply. The lengths that a harness keeps are round numbers."""
    template, printed = None, wrapper.unwrap(reply)
    if printed:
        text = printed.output.removesuffix("\n") if wrapper.trims_end else printed.output
    elif tagged := re.fullmatch(r"(.{0,900}<\w+>\n)(.*?)((?:\n</\w+>)+\n?)", reply.text, re.S):
        template, text = _with_slots(tagged[1]) + "{output}" + tagged[3], tagged[2]
    else:
        return None
    found = _cut_marker(text)
    if found is None:
        return None
    notice = found[0].strip("\n")
    start = text.index(notice, found.start())
    end = start + len(notice)
    for before, after in itertools.product(range(start - found.start() + 1), range(found.end() - end + 1)):
        head, tail = text[: start - before], text[end + after :]
        marker = re.sub(r"\d+", VARYING, text[start - before : end + after])
        if marker.count(VARYING) == 1 and re.search("(?i)char|line|byte", notice):
            marker = marker.replace(VARYING, "{count}")
        if _is_round(len(head)) and _is_round(len(tail)):
            return Cut(head=len(head), tail=len(tail), marker=marker, template=template)
        head_lines, tail_lines = len(head.splitlines()), len(tail.splitlines())
        is_between_lines = head.endswith("\n") and (after or not tail)
        if is_between_lines and "line" in notice and _is_round(head_lines * 50) and tail_lines in (0, head_lines):
            return Cut(head=head_lines, tail=tail_lines, unit="lines", marker=marker, template=template)
    return None


def _is_round(length: int) -> bool:
    return length % 250 == 0 or length % 512 == 0


def _learn_terminal(wrapper: Wrapper, exchanges: Sequence[Exchange]) -> None:
    """`ls` puts several names in a row only on a terminal."""
    shown = _shown(wrapper, exchanges)
    listings = [printed.output for (command, _), printed in shown if _PLAIN_LISTING.fullmatch(command.strip())]
    rows = [row for listing in listings if ": " not in listing for row in listing.splitlines()]
    if wrapper.line_end == "\r\n" or any(re.search(r"\S(  |\t)\s*\S", row) for row in rows):
        widest = max((len(row.expandtabs()) for row in rows), default=0)
        wrapper.columns = next((width for width in _WIDTHS if width >= widest), widest)
        wrapper.keeps_tabs = wrapper.line_end == "\r\n" or any("\t" in printed.output for _, printed in shown)
        wrapper.keeps_shell = True
    elif any(listing.count("\n") > 1 and ": " not in listing for listing in listings):
        wrapper.columns = 0
