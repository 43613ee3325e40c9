"""The MCP project's server-memory, a knowledge graph, with all of its tools.

The server ignores most mistakes, such as a duplicate or the deletion of what is not there, so few calls fail.
"""

import json

from benchmarks.systems.scripted import scripted_system, sometimes
from benchmarks.systems.servers import InWorkspace, mcp_server
from nextstate.core.values import seeded

PEOPLE = ["Ana Silva", "Ben Okafor", "Chen Wei", "Dana Levi", "Emil Novak", "Farah Aziz"]
COMPANIES = ["Northwind", "Bluepeak", "Tessera"]
PROJECTS = ["Atlas", "Beacon", "Compass"]
CITIES = ["Lisbon", "Oslo", "Ghent", "Turin"]
SKILLS = ["Python", "Rust", "SQL", "design", "accounting"]


def entity(name, kind, *observations):
    return {"name": name, "entityType": kind, "observations": list(observations)}


def relation(source, kind, target):
    return {"from": source, "to": target, "relationType": kind}


def export():
    draw = seeded(0, "memory")
    entities = []
    relations = []
    for number, name in enumerate(PEOPLE):
        entities.append(entity(name, "person", f"Lives in {draw.choice(CITIES)}", f"Knows {draw.choice(SKILLS)}"))
        relations.append(relation(name, "works_at", COMPANIES[number % 3]))
        relations.append(relation(name, "contributes_to", PROJECTS[number // 2]))
    for company, project in zip(COMPANIES, PROJECTS, strict=True):
        entities.append(entity(company, "company", f"Based in {draw.choice(CITIES)}"))
        entities.append(entity(project, "project", "Status: active", f"Needs {draw.choice(SKILLS)}"))
        relations.append(relation(company, "funds", project))
    return {"entities": entities, "relations": relations}


def prepare(root):
    graph = export()
    rows = [{"type": "entity"} | row for row in graph["entities"]]
    rows += [{"type": "relation"} | row for row in graph["relations"]]
    path = root / "memory.jsonl"
    path.write_text("\n".join(json.dumps(row) for row in rows))
    return mcp_server("mcp-server-memory", variables={"MEMORY_FILE_PATH": str(path)})


def look_up(*names):
    return "open_nodes", {"names": list(names)}


def search(query):
    return "search_nodes", {"query": query}


def note(name, *contents):
    return "add_observations", {"observations": [{"entityName": name, "contents": list(contents)}]}


def forget(name, *observations):
    return "delete_observations", {"deletions": [{"entityName": name, "observations": list(observations)}]}


def meet_a_person(draw):
    """Remember a new acquaintance."""
    name = draw.choice(["Goran Ilic", "Hana Sato", "Ivo Marin", "Jade Roy", draw.choice(PEOPLE)])
    company = draw.choice(COMPANIES)
    yield search(name.split()[0])
    if sometimes(draw, 0.7):
        yield note(name, "Met at a conference")
    yield "create_entities", {"entities": [entity(name, "person", f"Lives in {draw.choice(CITIES)}")]}
    yield "create_relations", {"relations": [relation(name, "works_at", company)]}
    yield note(name, f"Knows {draw.choice(SKILLS)}")
    yield look_up(name)
    yield look_up(name, company)


def record_a_move(draw):
    """Someone has moved to another city."""
    name = draw.choice(PEOPLE)
    city = draw.choice(CITIES)
    reply = yield look_up(name)
    yield forget(name, reply["entities"][0]["observations"][0])
    if sometimes(draw, 0.7):
        yield note(name.split()[0], f"Lives in {city}")
    yield note(name, f"Lives in {city}")
    yield look_up(name)
    yield search(city)
    yield search(name.split()[1].lower())


def change_employer(draw):
    """Someone has a new employer."""
    name = draw.choice(PEOPLE)
    old, new = draw.sample(COMPANIES, 2)
    yield look_up(name, old)
    yield "delete_relations", {"relations": [relation(name, "works_at", old)]}
    yield "create_relations", {"relations": [relation(name, "works_at", new)]}
    if sometimes(draw):
        yield note(f"{new} Ltd", "Is hiring")
    yield note(name, f"Left {old}")
    yield look_up(name, old, new)
    yield "read_graph", {}


def answer_questions(draw):
    """Answer questions about who knows what."""
    yield "read_graph", {}
    for query in draw.sample([*SKILLS, *CITIES, "person", "Java"], 3):
        reply = yield search(query)
        names = [found["name"] for found in reply["entities"]]
        yield look_up(*(names[:2] or [query]))


def start_a_project(draw):
    """Record a new project and its team."""
    name = draw.choice(["Dynamo", "Ember", "Fathom", "Atlas"])
    team = draw.sample(PEOPLE, 2)
    if sometimes(draw, 0.6):
        yield note(f"Project {name}", "Status: planned")
    yield "create_entities", {"entities": [entity(name, "project", "Status: planned")]}
    yield look_up(*team)
    yield "create_relations", {"relations": [relation(person, "contributes_to", name) for person in team]}
    yield note(name, f"Needs {draw.choice(SKILLS)}", "Status: planned")
    yield search("project")
    yield look_up(name, *team)


def forget_a_person(draw):
    """Remove someone who asked to be forgotten."""
    name = draw.choice(PEOPLE)
    yield search(name)
    if sometimes(draw, 0.4):
        yield "delete_entities", {"entityNames": [name.lower()]}
    yield look_up(name)
    yield "delete_entities", {"entityNames": [name]}
    if sometimes(draw, 0.7):
        yield note(name, "Asked to be forgotten")
    yield look_up(name)
    yield search("person")
    yield "read_graph", {}


def rename_a_company(draw):
    """Carry a company's facts and relations over to its new name."""
    old = draw.choice(COMPANIES)
    new = f"{old} {draw.choice(['Group', 'Labs', 'Holdings'])}"
    graph = yield "read_graph", {}
    reply = yield look_up(old)
    if sometimes(draw, 0.7):
        yield note(new, f"Was called {old}")
    yield "create_entities", {"entities": [entity(new, "company", *reply["entities"][0]["observations"])]}
    moved = []
    for link in graph["relations"]:
        if link["from"] == old:
            moved.append(link | {"from": new})
        elif link["to"] == old:
            moved.append(link | {"to": new})
    yield "create_relations", {"relations": moved}
    yield "delete_entities", {"entityNames": [old]}
    yield search(old)
    yield "read_graph", {}


def minute_a_meeting(draw):
    """Record a meeting, who came, and what each of them took on."""
    meeting = f"{draw.choice(['Budget', 'Roadmap', 'Hiring'])} meeting"
    guest = draw.choice(["Kofi Mensah", "Lena Berg", "Mona Haddad"])
    present = [*draw.sample(PEOPLE, 2), guest]
    duties = [{"entityName": name, "contents": [f"Follows up on the {meeting.lower()}"]} for name in present]
    yield "create_entities", {"entities": [entity(meeting, "event", f"Held in {draw.choice(CITIES)}")]}
    if sometimes(draw, 0.8):
        yield "add_observations", {"observations": duties}
    yield look_up(*present)
    yield "create_entities", {"entities": [entity(name, "person") for name in present]}
    yield "create_relations", {"relations": [relation(name, "attended", meeting) for name in present]}
    yield "add_observations", {"observations": duties}
    yield search("meeting")
    yield look_up(guest)


def wind_down_a_project(draw):
    """Close a project and move its people to another."""
    closed, other = draw.sample(PROJECTS, 2)
    graph = yield "read_graph", {}
    links = [link for link in graph["relations"] if link["to"] == closed]
    people = [link["from"] for link in links if link["relationType"] == "contributes_to"]
    yield "delete_relations", {"relations": links}
    yield "create_relations", {"relations": [relation(name, "contributes_to", other) for name in people]}
    yield forget(closed, draw.choice(["Status: active", "Status: active", "status: active"]))
    if sometimes(draw, 0.6):
        yield note(closed.lower(), "Status: closed")
    yield note(closed, "Status: closed")
    yield search("Status: active")
    yield look_up(closed, other, *people)


def merge_a_duplicate(draw):
    """Notice that a person was entered twice, and merge the entries."""
    name = draw.choice(PEOPLE)
    short = name.split()[0]
    fact = draw.choice(["Prefers email", "Speaks Dutch", "Is away in August"])
    yield "create_entities", {"entities": [entity(short, "person", fact)]}
    yield "create_relations", {"relations": [relation(short, "advises", draw.choice(COMPANIES))]}
    yield search(short)
    yield note(name, fact)
    yield "delete_entities", {"entityNames": [short]}
    if sometimes(draw, 0.7):
        yield note(short, f"Same as {name}")
    yield search(fact.split()[-1])
    yield look_up(short, name)


def map_reporting_lines(draw):
    """Record who reports to whom, and then correct one line."""
    manager, *reports = draw.sample(PEOPLE, 4)
    lines = [relation(name, "reports_to", manager) for name in reports]
    yield search("person")
    yield "create_relations", {"relations": lines[:2]}
    yield "create_relations", {"relations": lines[1:]}
    if sometimes(draw, 0.6):
        yield note(manager.split()[1], "Leads a team of 3")
    yield note(manager, "Leads a team of 3")
    yield "delete_relations", {"relations": [draw.choice([lines[0], relation(manager, "reports_to", reports[0])])]}
    yield forget(manager, "Leads a team of 3")
    yield look_up(manager, *reports)


SYSTEM = scripted_system(
    "memory",
    lambda: InWorkspace(prepare),
    [meet_a_person, record_a_move, change_employer, answer_questions, start_a_project, forget_a_person],
    [rename_a_company, minute_a_meeting, wind_down_a_project, merge_a_duplicate, map_reporting_lines],
    export,
)
