"""Makes up values that suit an argument's name and format.

Addresses are under the reserved `.example`, and phone numbers in the range kept for fiction, so none reaches anyone.
"""

import random
import uuid
from datetime import UTC, datetime, timedelta

from nextstate.core.types import Json
from nextstate.explore.names import PEOPLE, PROSE
from nextstate.explore.slots import Slot

_ADJECTIVES = (
    "amber annual blue coastal daily early eastern green inner late main mobile modern northern old quick quiet"
    " rapid shared silver small spare steady urban weekly winter"
).split()
_NOUNS = (
    "account archive atlas basket bridge budget cabin catalog garden harbor invoice journal lantern ledger market"
    " meadow orchard parcel planner portal report river roadmap studio survey ticket voyage workshop"
).split()
_VERBS = "Review Check Prepare Improve Describe Compare Finish Plan Translate Measure Simplify Discuss".split()
_ENDINGS = ["", "", " before Friday", " with the team", " for the next release", " (2nd try)", " in Zürich", " & more"]
_FIRST_NAMES = "Amara Bruno Chen Dana Elif Farid Greta Hugo Ines Jonas Keiko Luis Mira Noor Omar Priya".split()
_LAST_NAMES = "Abara Berg Costa Dubois Eriksen Fischer Garcia Haddad Ito Jansen Kowalski Lopez Moreau Novak".split()
_USUAL_CHOICES = {
    "state": ["open", "closed", "all", "active"],
    "status": ["open", "closed", "active", "pending", "done"],
    "order": ["asc", "desc"],
    "direction": ["asc", "desc"],
    "sort": ["id", "name", "title"],
    "priority": ["low", "medium", "high"],
    "currency": ["USD", "EUR", "GBP"],
    "country": ["US", "DE", "JP"],
    "language": ["en", "de", "fr"],
    "timezone": ["UTC", "Europe/Berlin", "Asia/Tokyo"],
}
_TIME_WORDS = frozenset("time timestamp at since before after until deadline".split())
_FIRST_DAY = datetime(2024, 1, 1, tzinfo=UTC)
PAGE_NUMBERS = frozenset("page offset skip start".split())
PAGE_SIZES = frozenset("limit size per max top first count".split())


class Inventor:
    def __init__(self, rng: random.Random, mark: str = "") -> None:
        """Every name and text gets the `mark`, if there is one, so that it cannot be a real record's."""
        self.rng = rng
        self.mark = mark

    def value(self, slot: Slot) -> Json:
        if slot.type == "boolean":
            return self.rng.random() < 0.5
        if slot.type in ("integer", "number"):
            return self._number(slot)
        text = self._formatted(slot) or self._text(slot)
        return text.ljust(slot.schema.get("minLength", 0), "x")[: slot.schema.get("maxLength")]

    def slug(self, separator: str = "") -> str:
        words = [self.rng.choice(_ADJECTIVES), self.rng.choice(_NOUNS)]
        if self.mark:
            words.append(self.mark)
        elif self.rng.random() < 0.2:
            words.append(str(self.rng.randint(2, 30)))
        elif self.rng.random() < 0.2:
            del words[0]
        return (separator or self.rng.choice("---_")).join(words)

    def sentence(self) -> str:
        rng = self.rng
        return self._marked(f"{rng.choice(_VERBS)} the {rng.choice(_ADJECTIVES)} {self.noun()}{rng.choice(_ENDINGS)}")

    def noun(self) -> str:
        return self.rng.choice(_NOUNS)

    def person(self) -> str:
        return self._marked(f"{self.rng.choice(_FIRST_NAMES)} {self.rng.choice(_LAST_NAMES)}")

    def file_name(self) -> str:
        return self.slug() + self.rng.choice([".txt", ".txt", ".md", ".csv", ".log"])

    def missing(self, like: Json) -> Json:
        """Returns a key of the same form as `like`, which most likely no record has."""
        if isinstance(like, int) or str(like).isdecimal():
            number = self.rng.randint(900_000, 999_999) if self.mark else self.rng.choice([99, 404, 999, 9999])
            return number if isinstance(like, int) else str(number)
        text = str(like)
        if len(text) == 36 and text.count("-") == 4:
            return self._uuid()
        folder, slash, name = text.rpartition("/")
        return folder + slash + (self.file_name() if "." in name else self.slug())

    def _marked(self, text: str) -> str:
        return f"{text} {self.mark}" if self.mark else text

    def _uuid(self) -> str:
        text = str(uuid.UUID(int=self.rng.getrandbits(128), version=4))
        return self.mark + text[len(self.mark) :]

    def _number(self, slot: Slot) -> float:
        words = set(slot.words)
        if words & PAGE_SIZES:
            number: float = self.rng.choice([1, 2, 2, 3, 5, 20])
        elif words & PAGE_NUMBERS:
            number = self.rng.choice([1, 1, 1, 2, 2, 3])
        elif slot.type == "number" and self.rng.random() < 0.5:
            number = round(self.rng.uniform(1, 200), 2)
        else:
            number = self.rng.choice([1, 2, 3, self.rng.randint(4, 12), self.rng.randint(13, 120)])
        low, high = slot.schema.get("minimum"), slot.schema.get("maximum")
        if low is not None and number < low:
            number += low
        return number if high is None else min(number, high)

    def _formatted(self, slot: Slot) -> str | None:
        """Returns None unless the slot asks for a particular format."""
        rng, declared = self.rng, slot.schema.get("format")
        words = set(slot.words)
        moment = _FIRST_DAY + timedelta(days=rng.randrange(2500), hours=rng.randrange(24))
        if declared == "date" or (declared is None and words & {"date", "day", "birthday"}):
            return moment.date().isoformat()
        if declared == "date-time" or (slot.words and slot.words[-1] in _TIME_WORDS):
            return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
        if declared == "uuid" or words & {"uuid", "guid"}:
            return self._uuid()
        if declared == "email" or words & {"email", "mail", "recipient", "cc"}:
            return f"{self.person().lower().replace(' ', '.')}@{self.noun()}.example"
        if declared in ("uri", "url") or words & {"url", "uri", "website", "homepage"}:
            return f"https://{self.noun()}.example/{self.slug()}"
        if words & {"host", "hostname", "domain"}:
            return f"{self.slug('-')}.example"
        if words & {"color", "colour"}:
            return f"{rng.choice(['#', '#', ''])}{rng.getrandbits(24):06x}"
        if "phone" in words:
            return f"+120255501{rng.randrange(100):02d}"
        return None

    def _text(self, slot: Slot) -> str:
        rng, words = self.rng, set(slot.words)
        last = slot.words[-1] if slot.words else ""
        if last in _USUAL_CHOICES:
            return rng.choice(_USUAL_CHOICES[last])
        if words & {"pattern", "glob"}:
            return rng.choice(["*.txt", "*.md", "**/*.txt", "*", f"*{self.noun()}*"])
        if last in ("title", "subject"):
            return self.sentence()
        if last in PROSE:
            separator = "\n" if last in ("content", "body") else ". "
            return separator.join(self.sentence() for _ in range(rng.choice([1, 1, 2, 3])))
        if last == "name" and words & {"first", "last", "full", "display", *PEOPLE}:
            return self.person()
        if last == "name" and rng.random() < 0.25:
            return self._marked(f"{rng.choice(_ADJECTIVES)} {self.noun()}".title())
        return self.slug()
