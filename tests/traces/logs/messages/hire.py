"""The run that every Python script here plays: two parallel calls, of which one fails, and then a third."""

import json
from pathlib import Path

SYSTEM = "You hire out bikes."
TASK = "Rent me B9, or else B1."
ANSWER = "B1 is yours."
ROUNDS = [
    [("c1", "get_bike", {"bike_id": "B9"}), ("c2", "get_bike", {"bike_id": "B1"})],
    [("c3", "rent_bike", {"bike_id": "B1", "hours": 2})],
]


def get_bike(bike_id: str) -> dict:
    """Looks up a bike."""
    if bike_id == "B9":
        raise ValueError("no bike B9")
    return {"bike_id": bike_id, "status": "free"}


def rent_bike(bike_id: str, hours: int) -> str:
    """Rents a bike."""
    return f"Rented {bike_id} for {hours} hours."


def save(name, value):
    (Path(__file__).parent / name).write_text(json.dumps(value) + "\n")
