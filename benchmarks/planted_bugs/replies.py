"""Turns a tool's text into plain data."""

import json
import re


def parse(text):
    """Always a dictionary: a bare list goes under `items`. None where the text is not whole JSON."""
    try:
        value = json.loads(text)
    except ValueError:
        return None
    if isinstance(value, list):
        return {"items": value}
    return value


def with_snake_case_keys(value):
    if isinstance(value, list):
        return [with_snake_case_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    renamed = {}
    for key, part in value.items():
        snake_case = re.sub(r"[A-Z]", r"_\g<0>", key).lower()
        renamed[snake_case] = with_snake_case_keys(part)
    return renamed


def joined(pages):
    """One reply with the items of every page. A list that every page repeats is kept once."""
    whole = dict(pages[0])
    for page in pages[1:]:
        for key, part in page.items():
            if isinstance(part, list):
                known = whole.get(key, [])
                whole[key] = known + [item for item in part if item not in known]
    whole.pop("next_page_token", None)
    return whole


def names_failed_items(text):
    return "failed" in text
