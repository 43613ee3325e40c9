"""The careful way to call a tool. Each class in bugs.py spoils one of these methods."""

from benchmarks.planted_bugs import replies
from nextstate.core.values import looks_transient

TRIES = 6


class GaveUp(Exception):
    pass


class Client:
    def __init__(self, tools):
        self.tools = tools

    def read(self, tool, arguments):
        """A stale or incomplete reply looks like any other, so this reads until two readings in a row agree."""
        previous = None
        for _ in range(TRIES):
            reading = replies.joined(self.read_pages(tool, arguments))
            if reading == previous:
                return reading
            previous = reading
        raise GaveUp(f"{tool} keeps changing its answer")

    def read_pages(self, tool, arguments):
        pages = [self.read_page(tool, arguments)]
        while token := pages[-1].get("next_page_token"):
            pages.append(self.read_page(tool, arguments | {"page_token": token}))
        return pages

    def read_page(self, tool, arguments):
        for _ in range(TRIES):
            reply = self.tools[tool](**arguments)
            if reply.is_error:
                self.after_failed_read(reply, arguments)
            elif (page := self.decode(reply)) is not None:
                return page
        raise GaveUp(reply)

    def after_failed_read(self, reply, arguments):
        """Returns if the read is worth another try."""
        if not looks_transient(reply):
            raise GaveUp(reply)

    def decode(self, reply):
        return replies.with_snake_case_keys(replies.parse(reply))

    def write(self, tool, arguments, remaining):
        """Returns the reply, or None if it was lost. `remaining` looks, and gives the arguments still to send."""
        for attempt in range(TRIES):
            reply = self.tools[tool](**arguments)
            if self.went_through(reply, attempt):
                return self.decode(reply)
            if reply.is_error and not looks_transient(reply):
                break
            arguments = self.still_to_send(arguments, remaining)
            if arguments is None:
                return None
        raise GaveUp(reply)

    def went_through(self, reply, attempt):
        return not reply.is_error and not replies.names_failed_items(reply)

    def still_to_send(self, arguments, remaining):
        return remaining()
