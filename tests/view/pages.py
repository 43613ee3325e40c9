"""Ways to move about the viewer's pages."""

import pytest


def follow(scope, name):
    link = scope.get_by_role("link", name=name).first
    with link.page.expect_navigation():
        link.click()


def row(page, text):
    return page.locator("tr:visible", has_text=text).first


def section(page, title):
    return page.locator("section:visible", has=page.get_by_role("heading", name=title, exact=True))


def press(page, name):
    """Follows a link or presses a button by keyboard alone."""
    for _ in range(200):
        page.keyboard.press("Tab")
        if name in page.evaluate("document.activeElement.matches('a, button') ? document.activeElement.innerText : ''"):
            with page.expect_navigation():
                page.keyboard.press("Enter")
            return
    pytest.fail(f"Tab never reaches {name}")
