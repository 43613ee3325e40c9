"""Tables of scores, as several commands show them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from nextstate.cli.output import share, table

if TYPE_CHECKING:
    from nextstate.evaluate.scores import Scorecard
    from nextstate.evaluate.statistics import Estimate


def points(estimate: "Estimate | None", *, interval: bool = True) -> str:
    if estimate is None:
        return "-"
    mean, low, high = (100 * value for value in estimate)
    return f"{mean:.2f} ({low:.1f} to {high:.1f})" if interval else f"{mean:.2f}"


def show_scorecard(scorecard: "Scorecard") -> None:
    headings = ["with 95% intervals", "exact", "metadata masked", "right outcome", "valid shape", "F1 of changes"]
    table(headings, [(name, *row.values()) for name, row in scorecard.estimates().items()])


def show_rejections(counts: Mapping[str, Mapping[str, int]]) -> None:
    """How a model that wrote data fared."""
    if counts:
        table(
            ["the model wrote", "asked for", "answers", "rejected", "dropped"],
            [
                (kind, n["asked"], n["answers"], share(n["rejected"], n["answers"]), share(n["dropped"], n["asked"]))
                for kind, n in counts.items()
            ],
        )
