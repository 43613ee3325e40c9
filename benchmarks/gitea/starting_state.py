"""What Gitea holds at the start of every episode: one user, and one small repository."""

import sqlite3
from datetime import datetime

from benchmarks.gitea.client import Client

USER = "ada"
REPOSITORY = "webshop"
LABELS = [
    {"name": "bug", "color": "#ee0701", "description": "Something does not work"},
    {"name": "enhancement", "color": "#84b6eb", "description": "A new feature"},
    {"name": "question", "color": "#cc317c"},
    {"name": "defect", "color": "#b60205", "description": "From the old tracker"},
]
MILESTONES = [
    {"title": "v1.0", "description": "The first public release", "due_on": "2031-03-31T12:00:00Z"},
    {"title": "v1.1"},
]
ISSUES = [
    {"title": "Checkout fails with an empty coupon", "body": "It answers 500.", "labels": [1], "milestone": 1},
    {"title": "Add a wish list", "labels": [2], "milestone": 2},
    {"title": "Prices are rounded twice", "labels": [4], "milestone": 1, "assignees": [USER]},
    {"title": "Write the installation guide", "milestone": 1, "closed": True},
    {"title": "Can I pay by invoice?", "body": "Our company has no card."},
    {"title": "Thumbnails are blurred on tablets"},
]
COMMENTS = [(1, "I can reproduce this."), (1, "It began with the new cart."), (5, "Which country are you in?")]
CREATED = "2025-01-01T12:00:00Z"


def fill(client: Client) -> None:
    client.expect_success("POST", "/api/v1/user/repos", {"name": REPOSITORY, "description": "Our online shop"})
    repository = f"/api/v1/repos/{USER}/{REPOSITORY}"
    for collection, records in (("labels", LABELS), ("milestones", MILESTONES), ("issues", ISSUES)):
        for record in records:
            client.expect_success("POST", f"{repository}/{collection}", record)
    for index, text in COMMENTS:
        client.expect_success("POST", f"{repository}/issues/{index}/comments", {"body": text})


def fix_times(database: sqlite3.Connection) -> None:
    """Dates everything to one moment, so that every installation starts in the same state."""
    moment = int(datetime.fromisoformat(CREATED).timestamp())
    for table in ("user", "repository", "label", "milestone", "issue", "comment"):
        database.execute(f"UPDATE `{table}` SET created_unix = ?, updated_unix = ?", (moment, moment))
    database.execute("UPDATE issue SET closed_unix = ? WHERE closed_unix > 0", (moment,))
    database.commit()
