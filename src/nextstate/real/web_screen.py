"""Reads a tab as an accessibility tree with element ids, through its frames and shadow roots."""

import asyncio
import contextlib
from collections.abc import Iterator

from playwright.async_api import CDPSession, ElementHandle, Error, Frame

from nextstate.core.types import Json

_STATES = ("checked", "selected", "expanded", "disabled", "focused")
_FRAME_SECONDS = 5


class Screen:
    """One reading of a tab: its lines, and the elements that their ids stand for."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._frames: dict[str, Frame] = {}  # The frame of each element, by its `bid`, the id that the agent sees.

    async def element(self, bid: str) -> ElementHandle | None:
        """Returns the element, or None if it has left the page since the screen was read."""
        if (frame := self._frames.get(bid)) is None or frame.is_detached():
            return None
        return (await frame.evaluate_handle("bid => __nextstate.element(bid)", bid)).as_element()

    async def read(
        self, frame: Frame, inspector: CDPSession, frame_id: str | None = None, prefix: str = "", depth: int = 0
    ) -> None:
        """Adds a frame and those inside it. The ids in a frame begin with the frame's own: `9_4` is inside `9`."""
        await frame.evaluate("prefix => __nextstate.numberElements(prefix)", prefix)
        document = await inspector.send("DOM.getDocument", {"depth": -1, "pierce": True})
        tree = await inspector.send("Accessibility.getFullAXTree", {"frameId": frame_id} if frame_id else {})
        elements = {element["backendNodeId"]: element for element in _dom_nodes(document["root"])}
        nodes = {node["nodeId"]: node for node in tree["nodes"]}
        for node, node_depth in _shown_nodes(tree["nodes"][0], nodes, depth):
            element = elements.get(node.get("backendDOMNodeId"), {})
            bid = _bid_of(element)
            self.lines.append("\t" * node_depth + _line(node, bid, frame.url))
            if bid:
                self._frames[bid] = frame
            if bid and element["nodeName"] in ("IFRAME", "FRAME"):
                # A frame that is removed or hangs while it is read must not cost the rest of the page.
                with contextlib.suppress(Error, TimeoutError):
                    async with asyncio.timeout(_FRAME_SECONDS):
                        await self._read_inner_frame(bid, element, inspector, node_depth + 1)

    async def _read_inner_frame(self, bid: str, element: Json, inspector: CDPSession, depth: int) -> None:
        handle = await self.element(bid)
        frame = await handle.content_frame() if handle else None
        if frame is None or not has_document(frame):
            return
        if "contentDocument" in element:
            await self.read(frame, inspector, element["frameId"], f"{bid}_", depth)
            return
        # This frame runs in another process, which the tab's inspector does not reach.
        own_inspector = await frame.page.context.new_cdp_session(frame)
        await self.read(frame, own_inspector, None, f"{bid}_", depth)
        await own_inspector.detach()


def has_document(frame: Frame) -> bool:
    """False for a frame that was refused, and for one that has not loaded, where a script would wait for ever."""
    return bool(frame.url) and not frame.url.startswith("chrome-error:")


def _dom_nodes(root: Json) -> Iterator[Json]:
    stack = [root]
    while stack:
        node = stack.pop()
        stack += node.get("children", []) + node.get("shadowRoots", [])
        if "contentDocument" in node:
            stack.append(node["contentDocument"])
        yield node


def _bid_of(element: Json) -> str | None:
    pairs = element.get("attributes", [])
    return dict(zip(pairs[::2], pairs[1::2], strict=True)).get("bid")


def _labels(node: Json) -> tuple[str, str, str]:
    role, name, value = (str(node.get(key, {}).get("value", "")).strip() for key in ("role", "name", "value"))
    return role, name, value


def _shown_nodes(node: Json, nodes: dict[str, Json], depth: int, parent_text: str = "") -> Iterator[tuple[Json, int]]:
    """Yields a node and its descendants with their depths. It skips nodes that only lay out or repeat their parent."""
    role, name, value = _labels(node)
    adds_nothing = role in ("generic", "none", "StaticText") and name in ("", parent_text)
    if not (node.get("ignored") or role in ("InlineTextBox", "LineBreak") or adds_nothing):
        yield node, depth
        depth += 1
        parent_text = value or name
    for child in node.get("childIds", []):
        if child in nodes:
            yield from _shown_nodes(nodes[child], nodes, depth, parent_text)


def _line(node: Json, bid: str | None, url: str) -> str:
    role, name, value = _labels(node)
    label = f"[{bid}] {role} {name!r}" if bid else f"{role} {name!r}"
    details = [f"url={url!r}"] if role == "RootWebArea" else _details(node, value)
    return ", ".join([label, *details])


def _details(node: Json, value: str) -> list[str]:
    details = [f"value={value!r}"] if value else []
    for state in node.get("properties", []):
        if state["name"] in _STATES and state["value"].get("value") in (True, "true"):
            details.append(state["name"])
    return details
