"""A world from tool schemas alone."""

import json

import pytest

from nextstate import Tool, World
from nextstate.domains.simple import arguments_schema as schema
from tests.helpers import Session, cli, scripted

STATUS = {"type": "string", "enum": ["open", "closed"]}
TICKET = schema(id="integer", title="string", status=STATUS, project_id="string")
TOOLS = [
    {"name": "createProject", "parameters": schema("name", name="string")},
    {"name": "create_ticket", "parameters": schema("title", "project_id", title="string", project_id="string")},
    {"name": "get_ticket", "parameters": schema("ticket_id", ticket_id="integer"), "outputSchema": TICKET},
    {"name": "update_ticket", "parameters": schema("id", id="integer", title="string", status=STATUS)},
    {"name": "delete_ticket", "parameters": schema("ticket_id", ticket_id="integer")},
    {"name": "search_tickets", "parameters": schema(query="string", status=STATUS, limit="integer")},
    {
        "name": "escalate",
        "parameters": schema("ticket_id", ticket_id="integer"),
        "outputSchema": schema("ok", ok="boolean"),
    },
]


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    (tools := tmp_path_factory.mktemp("desk") / "tools.json").write_text(json.dumps(TOOLS))
    result = cli("build", "--tools", tools, "--describe", "A help desk.", "-o", tools.parent, "--json")
    assert json.loads(result.stdout)["with_rules"] == [tool["name"] for tool in TOOLS[:-1]]
    return World.load(tools.parent)


def test_records_are_made_changed_found_and_deleted_with_no_model(desk):
    session = Session(desk)
    assert session.create_ticket(title="Printer", project_id="p") == "Error: no project with the id p"
    project = session.createProject(name="Office")["id"]
    first, second = (session.create_ticket(title=title, project_id=project) for title in ("Printer jam", "No network"))
    assert (
        session.get_ticket(ticket_id=1)
        == first
        == {"id": 1, "title": "Printer jam", "status": "open", "project_id": project}
    )
    assert session.update_ticket(id=1, status="closed") == first | {"status": "closed"}
    assert session.search_tickets(status="open") == session.search_tickets(query="NET") == {"tickets": [second]}
    session.delete_ticket(ticket_id=2)
    assert session.get_ticket(ticket_id=2) == "Error: no ticket with the id 2"
    assert len(session.search_tickets()["tickets"]) == 1


def test_the_model_answers_the_rest_from_the_description_and_the_record(desk):
    session = Session(desk, model=(model := scripted({"reply": {"ok": True}})))
    session.create_ticket(title="Printer jam", project_id=session.createProject(name="Office")["id"])
    assert session.escalate(ticket_id=1) == {"ok": True}
    system, *_, asked = (message["content"] for message in model.chat.requests[0].messages)
    assert "A help desk." in system and "Printer jam" in asked


def test_with_neither_logs_nor_tools_it_says_what_to_give(tmp_path):
    assert "--tools FILE" in cli("build", "-o", tmp_path, expect=2).stderr


def test_defaults_numbered_ids_and_awkward_names():
    listing = schema(status={"enum": ["open", "closed", "all"], "default": "all"})
    schemas = {"create_movie": schema(status=STATUS), "list_movies": listing, "rate": schema(movie_id="number")}
    schemas |= {"create_return": schema(reason="string"), "create_message": schema(**{"from": "string"})}
    session = Session(World.describe([Tool(name, "", given) for name, given in schemas.items()], "", {}))
    assert session.create_movie() == {"id": 1, "status": "open"}
    assert session.list_movies() == session.list_movies(status="open") == {"movies": [{"id": 1, "status": "open"}]}
    assert session.create_return(reason="Broken")["id"] == "return_1"
