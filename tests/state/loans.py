"""A library's loans, for tests to save in many ways."""

from nextstate.state.collection import Collection

LOANS = Collection(
    key=["loan_id"],
    fields={"loan_id": "string", "reader": "string", "fee": "number", "renewed": "boolean", "due": "date"},
    dates={"due": "2001-11-23"},
)
RECORDS = [
    {"loan_id": "L1", "reader": "Zoë Brandt", "fee": 1.5, "renewed": True, "due": "2026-03-25"},
    {"loan_id": "L2", "reader": "Omar Haddad", "fee": 0.3, "renewed": False, "due": "2026-04-02"},
    {"loan_id": "L3", "reader": "Mei Tan", "fee": 12.0, "renewed": False, "due": "2026-05-17"},
    {"loan_id": "L4", "reader": "Ivo Kral", "fee": 4.25, "renewed": True, "due": "2026-06-01"},
]
HEADER = ",".join(LOANS.fields) + "\n"
LINES = [",".join(map(str, record.values())) + "\n" for record in RECORDS]
CSV = HEADER + "".join(LINES)
