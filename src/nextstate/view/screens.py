"""Draws a screen, and marks the element that an action was aimed at."""

from collections.abc import Sequence

from markupsafe import Markup

from nextstate.core.nouns import counted
from nextstate.core.types import Action
from nextstate.domains.screens.actions import lines_acted_on
from nextstate.view.folds import block, clipped, fold, folded_rows
from nextstate.view.screen_elements import Element, elements_of

_ROWS_SHOWN = 14
_ROWS_AROUND_THE_TARGET = 6
_DEEPEST_INDENT = 6
_LONGEST_LABEL = 200
_ROW = Markup(
    '<div class="element{target}" style="--depth:{depth}"><i>{id}</i><div class="{kind}">{label}</div>'
    '<i title="{details}">{role}</i></div>'
)
_BOX = Markup(
    '<svg x="{box[0]}" y="{box[1]}" width="{box[2]}" height="{box[3]}" class="{target}"><title>{name}</title>'
    '<rect width="100%" height="100%" rx="3"/><text x="5" y="15">{label}</text></svg>'
)


def target_on(screen: str, action: Action) -> Element | None:
    """Returns the element that the action is aimed at, if it is on the screen."""
    elements = elements_of(screen)
    positions = lines_acted_on(action, [element.source for element in elements])
    return elements[positions[0]] if positions else None


def draw_screen(screen: str, target: Element | None = None) -> Markup:
    elements = elements_of(screen)
    if boxes := [element for element in elements if element.box]:
        return _picture(boxes, target) + fold("As text", block(screen))
    visible = _without_containers(elements, target)
    summary = "As text"
    if left_out := len(elements) - len(visible):
        summary += f", with {counted(left_out, 'more line')}"
    return _tree(visible, target) + fold(summary, block(screen))


def _without_containers(elements: Sequence[Element], target: Element | None) -> list[tuple[Element, int]]:
    """Returns the elements that a person would see, each with the number of those that it is inside."""
    visible = []
    ancestors: list[int] = []
    for element in elements:
        ancestors = [depth for depth in ancestors if depth < element.depth]
        if element.label or element.kind != "plain" or element == target:
            visible.append((element, min(len(ancestors), _DEEPEST_INDENT)))
            ancestors.append(element.depth)
    return visible


def _tree(visible: Sequence[tuple[Element, int]], target: Element | None) -> Markup:
    rows = [_row(element, depth, is_target=element == target) for element, depth in visible]
    elements = [element for element, _ in visible]
    shown = range(_ROWS_SHOWN)
    if target in elements:
        position = elements.index(target)
        shown = range(position - _ROWS_AROUND_THE_TARGET, position + _ROWS_AROUND_THE_TARGET + 1)
    return Markup('<div class="tree">{}</div>').format(folded_rows(rows, shown, "more element"))


def _row(element: Element, depth: int, *, is_target: bool) -> Markup:
    kind = element.kind
    if element.is_checked:
        kind += " on"
    if not element.label:
        kind += " unlabelled"
    return _ROW.format(
        target=" target" if is_target else "",
        depth=depth,
        id=element.id,
        kind=kind,
        label=clipped(element.label or element.stand_in or "no label", characters=_LONGEST_LABEL),
        role=element.role,
        details=element.details,
    )


def _picture(elements: Sequence[Element], target: Element | None) -> Markup:
    """Draws each element at its place on the screen."""
    boxes = [element.box for element in elements]
    left = min(x for x, _, _, _ in boxes)
    top = min(y for _, y, _, _ in boxes)
    width = max(x + box_width for x, _, box_width, _ in boxes) - left + 2
    height = max(y + box_height for _, y, _, box_height in boxes) - top + 2
    body = Markup().join(
        _BOX.format(
            box=element.box, target="target" if element == target else "", name=element.name, label=element.label
        )
        for element in elements
    )
    return Markup(
        '<svg class="desktop" role="img" aria-label="The screen" width="{2}" viewBox="{0} {1} {2} {3}">{4}</svg>'
    ).format(left, top, width, height, body)
