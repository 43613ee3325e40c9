"""A lending library whose tools have meaningless names, so that only their behaviour can be learned from."""

import copy
import random

from tests.helpers import episode

LOOK, MEMBER, LEND, GIVE_BACK, LIKE = "alpha", "bravo", "charlie", "delta", "echo"
BOOKS = {
    f"B-{100 + n}": {"book_id": f"B-{100 + n}", "title": f"Volume {n}", "state": "shelved", "note": None}
    | {"member_id": f"m_{700 + n % 12}", "rating": 1.5 + n}
    for n in range(36)
}
MEMBERS = {
    id: {"member_id": id, "name": f"Reader {id[2:]}", "books": [b for b in BOOKS if BOOKS[b]["member_id"] == id]}
    | {"fees": 2.0 + int(id[-2:])}
    for id in sorted({book["member_id"] for book in BOOKS.values()})
}


class Library:
    def __init__(self):
        self.books, self.members = copy.deepcopy(BOOKS), copy.deepcopy(MEMBERS)

    def call(self, name, **arguments):
        return name, arguments, copy.deepcopy(self._reply(name, **arguments))

    def _reply(self, name, book_id=None, member_id=None, note=None):
        if name == MEMBER:
            return self.members[member_id]
        if (book := self.books.get(book_id)) is None:
            return f"Error: no such book {book_id}"
        if name == LEND:
            if book["state"] == "lent":
                return "Error: that book is already lent"
            book |= {"state": "lent", "note": note}
            self.members[book["member_id"]]["fees"] += 1.25
        elif name == GIVE_BACK:
            book["state"] = "shelved"
        elif name == LIKE:
            book["rating"] = round(random.Random(book_id).random(), 3)
        return book


def recordings():
    """Ten members are recorded. Of each, the third book is listed but never looked at."""
    for number, member in enumerate(list(MEMBERS.values())[:10]):
        library, (first, second, _) = Library(), member["books"]
        yield episode(
            library.call(MEMBER, member_id=member["member_id"]),
            library.call(LOOK, book_id=first),
            library.call(LOOK, book_id=second),
            library.call(LOOK, book_id=f"B-9{number}0"),
            library.call(LEND, book_id=first, note=f"until week {number}"),
            library.call(MEMBER, member_id=member["member_id"]),
            library.call(LEND, book_id=first, note="again"),
            library.call(GIVE_BACK, book_id=first),
            library.call(LIKE, book_id=first),
            task_id=str(number),
        )
