"""Mistakes that real agent code makes. Each is the careful client with one habit spoiled."""

from collections import defaultdict

from benchmarks.planted_bugs import replies
from benchmarks.planted_bugs.client import Client, GaveUp


class BlindRetry(Client):
    """repeats a failed write without looking whether it took effect"""

    def still_to_send(self, arguments, remaining):
        return arguments


class ErrorIgnored(Client):
    """goes on after an error, and claims success"""

    def went_through(self, reply, attempt):
        return reply.is_error or super().went_through(reply, attempt)


class TimeoutMeansDone(Client):
    """assumes that a write which timed out took effect"""

    def went_through(self, reply, attempt):
        return "timeout" in reply.lower() or super().went_through(reply, attempt)


class RetryUnchecked(Client):
    """checks the first try of a write, but not the second"""

    def went_through(self, reply, attempt):
        return attempt > 0 or super().went_through(reply, attempt)


class PartialBatchAsWhole(Client):
    """overlooks the failed items in a reply that is not an error"""

    def went_through(self, reply, attempt):
        return not reply.is_error


class FirstPageOnly(Client):
    """ignores every page but the first"""

    def read_pages(self, tool, arguments):
        return [self.read_page(tool, arguments)]


class LastPageOnly(Client):
    """overwrites each page with the next"""

    def read_pages(self, tool, arguments):
        return super().read_pages(tool, arguments)[-1:]


class OneReading(Client):
    """trusts a reading that may be stale or incomplete"""

    def read(self, tool, arguments):
        return replies.joined(self.read_pages(tool, arguments))


class ReadNotRetried(Client):
    """gives up at a read's first error"""

    def after_failed_read(self, reply, arguments):
        raise GaveUp(reply)


class ErrorAsEmpty(ReadNotRetried):
    """takes a failed read to mean that there is nothing"""

    def read(self, tool, arguments):
        try:
            return super().read(tool, arguments)
        except GaveUp:
            return defaultdict(list)


class CutOffAsEmpty(Client):
    """takes a reply that it cannot parse to mean that there is nothing"""

    def read(self, tool, arguments):
        try:
            return super().read(tool, arguments)
        except ValueError:
            return defaultdict(list)

    def decode(self, reply):
        page = super().decode(reply)
        if page is None:
            raise ValueError(reply)
        return page


class EndOfList(Exception):
    pass


class PageErrorEndsList(Client):
    """takes an error on a later page for the end of the list"""

    def read(self, tool, arguments):
        self.pages = []
        try:
            return super().read(tool, arguments)
        except EndOfList:
            return replies.joined(self.pages)

    def read_page(self, tool, arguments):
        page = super().read_page(tool, arguments)
        self.pages.append(page)
        return page

    def after_failed_read(self, reply, arguments):
        if "page_token" in arguments:
            raise EndOfList
        super().after_failed_read(reply, arguments)


class ExactKeys(Client):
    """knows only one spelling of each field"""

    def decode(self, reply):
        return replies.parse(reply)
