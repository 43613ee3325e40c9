"""Replies of a paged API that were saved as an export. One page must not pass for the whole table."""

from collections.abc import Sequence
from dataclasses import dataclass

from nextstate.core.errors import InputError
from nextstate.core.types import Json
from nextstate.state.rows import RowDict, plain_name


def _names(words: str) -> frozenset[str]:
    return frozenset(words.split())


_HOLDERS = _names("meta metadata pagination paging page pageinfo links responsemetadata cursor info")
_SIDE_LISTS = _names("errors warnings links included")
_MORE = _names(
    "hasmore more hasnext hasnextpage moreresults istruncated truncated incompleteresults next nextpage nexturl "
    "nextlink nextpageurl nextcursor nexttoken nextpagetoken nextoffset nextrecordsurl odatanextlink "
    "continuationtoken lastevaluatedkey"
)
_LAST = _names("done islast islastpage last")
_EARLIER = _names("previous prev prevpage previouspage prevpageurl hasprevious haspreviouspage offset startat skip")
_TOTALS = _names(
    "total count totalcount totalitems totalresults totalrecords totalrows totalentries totalelements totalsize "
    "odatacount"
)
_NUMBERS = _names("page currentpage pagenumber")
_PAGE_COUNTS = _names("pages totalpages pagecount lastpage")
_SIGNS = _MORE | _EARLIER | _TOTALS | _NUMBERS | _PAGE_COUNTS | {"islast", "islastpage"}
_ENVELOPE = _SIGNS | _HOLDERS | _LAST | _SIDE_LISTS | _names("object url ok limit perpage pagesize maxresults")


@dataclass(frozen=True)
class ReplyPage:
    has_more: bool
    has_earlier: bool
    number: int | None
    page_count: int | None
    total: int | None
    """The number of records on all pages."""


@dataclass(frozen=True)
class PagedReply:
    name: str
    rows: list[RowDict]
    page: ReplyPage
    rest: dict[str, Json]
    """What the reply holds besides the rows and what it says about pages."""


def paged_reply(value: Json, *, may_be_a_record: bool = False) -> PagedReply | None:
    """Returns `value` as a page, if it has one list of records and says how many there are or if more follow."""
    if not isinstance(value, dict) or any(plain_name(key) == "id" for key in value):
        return None
    lists = [key for key, part in value.items() if is_table(part) and plain_name(key) not in _SIDE_LISTS]
    if not lists:
        return _nested_reply(value, may_be_a_record)
    paging = _paging_fields(value)
    rest = {key: part for key, part in value.items() if key not in lists and plain_name(key) not in _ENVELOPE}
    signs = paging.keys() & _SIGNS
    # An order has `items` and a `total` too.
    if len(lists) > 1 or not signs or (may_be_a_record and (rest or signs <= _TOTALS)):
        return None
    page = ReplyPage(
        has_more=any(paging.get(key) for key in _MORE) or any(paging.get(key) is False for key in _LAST),
        has_earlier=any(paging.get(key) for key in _EARLIER),
        number=_greatest(paging, _NUMBERS),
        page_count=_greatest(paging, _PAGE_COUNTS),
        total=_greatest(paging, _TOTALS),
    )
    rows = [row["node"] if lists == ["edges"] and isinstance(row.get("node"), dict) else row for row in value[lists[0]]]
    return PagedReply(lists[0], rows, page, rest)


def is_table(value: Json) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict) for row in value)


def _nested_reply(value: dict[str, Json], may_be_a_record: bool) -> PagedReply | None:
    """Finds a page inside wrappers, as in `{"data": {"orders": {"nodes": [...], "pageInfo": {...}}}}`."""
    inner = [key for key, part in value.items() if isinstance(part, dict) and plain_name(key) not in _HOLDERS]
    if len(inner) != 1 or (may_be_a_record and len(value) > 1):
        return None
    beside = {key: part for key, part in value.items() if plain_name(key) in _ENVELOPE}
    return paged_reply(beside | value[inner[0]], may_be_a_record=may_be_a_record)


def _paging_fields(value: dict[str, Json]) -> dict[str, Json]:
    paging: dict[str, Json] = {}
    for key, part in value.items():
        if isinstance(part, dict) and plain_name(key) in _HOLDERS:
            paging |= _paging_fields(part)
        elif not isinstance(part, list):
            paging[plain_name(key)] = part
    return paging


def _greatest(paging: dict[str, Json], keys: frozenset[str]) -> int | None:
    return max((int(paging[key]) for key in keys if str(paging.get(key)).isdecimal()), default=None)


def require_every_page(place: str, pages: Sequence[ReplyPage], count: int) -> None:
    total = max(page.total or 0 for page in pages)
    numbers = {page.number for page in pages if page.number is not None}
    page_count = max(max(page.page_count or 0, page.number or 0) for page in pages)
    if count < total:
        cause = f"it has {count} of {total} records"
    elif all(page.has_more for page in pages):
        cause = "it says that more records follow"
    elif all(page.has_earlier for page in pages):
        cause = "it says that other records come before"
    elif (len(numbers) or len(pages)) < page_count:
        cause = f"it has {len(numbers) or len(pages)} of {page_count} pages"
    else:
        return
    raise InputError(
        f"{place}: only part of a paged reply, since {cause}. Save every page, as in orders-1.json and orders-2.json. "
        "If these are all the records that you want, save just their list."
    )
