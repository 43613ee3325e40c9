"""The text on an emulated terminal, read the same way from a recording and from a live shell."""

import pyte


def row_text(screen: pyte.Screen, number: int) -> str:
    cells = screen.buffer[number]
    return "".join(cells[column].data for column in range(max(cells, default=-1) + 1))


def screen_text(screen: pyte.Screen) -> str:
    return "\n".join(row_text(screen, number).rstrip() for number in range(screen.lines)).rstrip("\n")
