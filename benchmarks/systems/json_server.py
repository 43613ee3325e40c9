"""json-server 0.17.4, a REST API over a JSON file, wrapped as five tools for each of three resources.

A reply is the server's own body, marked as an error where the status is 400 or above. A missing record gives `{}`,
and a duplicate id gives a stack trace, in which the server's folder is shown as /app.
"""

import asyncio
import json
import socket
import subprocess
from pathlib import Path

import httpx2

from benchmarks.systems.scripted import scripted_system, sometimes
from benchmarks.systems.servers import InWorkspace, find_program
from nextstate import NextstateError, Observation, Tool
from nextstate.core.values import seeded

FIELDS = {
    "user": {"name": "string", "email": "string", "role": "string"},
    "project": {"name": "string", "userId": "integer", "archived": "boolean"},
    "task": {"title": "string", "projectId": "integer", "userId": "integer", "status": "string", "points": "integer"},
}
LIST_OPTIONS = {
    "q": {"type": "string", "description": "Text to find in any field."},
    "sort": {"type": "string", "description": "The field to sort by."},
    "order": {"type": "string", "enum": ["asc", "desc"]},
    "page": {"type": "integer", "description": "Counted from 1."},
    "limit": {"type": "integer", "description": "Records on a page."},
}
QUERY_NAMES = {"sort": "_sort", "order": "_order", "page": "_page", "limit": "_limit"}
METHODS = {"get": "GET", "update": "PATCH", "delete": "DELETE"}

USERS = ["Ana Silva", "Ben Okafor", "Chen Wei", "Dana Levi", "Emil Novak", "Farah Aziz"]
PROJECTS = ["Website", "Mobile app", "Billing", "Onboarding"]
ROLES = ["developer", "designer", "manager"]
STATUSES = ["todo", "doing", "done"]
VERBS = ["Design", "Fix", "Test", "Document", "Review"]
SUBJECTS = ["login", "search", "checkout", "emails", "settings", "reports"]


def email_of(name):
    return f"{name.split()[0].lower()}@example.com"


def title(draw):
    return f"{draw.choice(VERBS)} {draw.choice(SUBJECTS)}"


def export():
    draw = seeded(0, "json-server")
    users = []
    for number, name in enumerate(USERS, start=1):
        users.append({"id": number, "name": name, "email": email_of(name), "role": ROLES[number % 3]})
    projects = []
    for number, name in enumerate(PROJECTS, start=1):
        projects.append({"id": number, "name": name, "userId": draw.randint(1, 6), "archived": number == 4})
    tasks = []
    for number in range(1, 25):
        task = {"id": number, "title": title(draw), "projectId": 1 + number % 4, "userId": draw.randint(1, 6)}
        tasks.append(task | {"status": draw.choice(STATUSES), "points": draw.choice([1, 2, 3, 5, 8])})
    return {"users": users, "projects": projects, "tasks": tasks}


def tool(name, description, properties, required=()):
    return Tool(name, description, {"type": "object", "properties": properties, "required": list(required)})


def tools_for(resource):
    fields = {name: {"type": kind} for name, kind in FIELDS[resource].items()}
    key = {"id": {"type": "integer"}}
    return [
        tool(f"list_{resource}s", f"List {resource}s. Each field given is a filter.", fields | LIST_OPTIONS),
        tool(f"get_{resource}", f"Get one {resource}.", key, key),
        tool(f"create_{resource}", f"Create a {resource}. The id is optional.", key | fields, fields),
        tool(f"update_{resource}", f"Change the given fields of a {resource}.", key | fields, key),
        tool(f"delete_{resource}", f"Delete a {resource}.", key, key),
    ]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class JsonServer:
    def __init__(self, root):
        self._root = root
        self._process = None
        self._client = None
        self.tools = []
        for resource in FIELDS:
            self.tools += tools_for(resource)

    async def reset(self, seed=0):
        await self.close()
        (self._root / "db.json").write_text(json.dumps(export()))
        port = free_port()
        command = [find_program("json-server"), "db.json", "--quiet", "--host", "127.0.0.1", "--port", str(port)]
        quiet = subprocess.DEVNULL
        self._process = subprocess.Popen(command, cwd=self._root, stdin=quiet, stdout=quiet, stderr=quiet)
        self._client = httpx2.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30)
        async with asyncio.timeout(60):
            while self._process.poll() is None:
                try:
                    await self._client.get("/db")
                    return Observation("")
                except httpx2.ConnectError:
                    await asyncio.sleep(0.05)
        raise NextstateError(f"json-server stopped at its start, with status {self._process.returncode}.")

    async def step(self, action):
        response = await self._client.send(self.request_for(action))
        return Observation(response.text, is_error=response.status_code >= 400)

    def request_for(self, action):
        verb, resource = action.name.split("_")
        arguments = dict(action.arguments)
        if verb == "list":
            query = {QUERY_NAMES.get(name, name): value for name, value in arguments.items()}
            return self._client.build_request("GET", f"/{resource}", params=query)
        if verb == "create":
            return self._client.build_request("POST", f"/{resource}s", json=arguments)
        path = f"/{resource}s/{arguments.pop('id')}"
        return self._client.build_request(METHODS[verb], path, json=arguments or None)

    async def close(self):
        if self._client is not None:
            await self._client.aclose()
            self._client = None
        if self._process is not None:
            self._process.terminate()
            self._process.wait()
            self._process = None


def make_environment():
    # The program is node_modules/json-server/lib/cli/bin.js.
    installed_in = Path(find_program("json-server")).resolve().parents[4]
    return InWorkspace(JsonServer, {str(installed_in): "/app"})


def new_task(draw, project, user):
    return {"title": title(draw), "projectId": project, "userId": user, "status": "todo", "points": draw.randint(1, 8)}


def file_a_task(draw):
    """Add a task to a project."""
    projects = yield "list_projects", {"archived": False}
    project = draw.choice(projects)["id"]
    if sometimes(draw, 0.6):
        yield "get_user", {"id": draw.randint(7, 12)}
    users = yield "list_users", {"role": draw.choice(ROLES)}
    fields = new_task(draw, project, draw.choice(users)["id"])
    if sometimes(draw, 0.3):
        yield "create_task", {"id": draw.randint(1, 24)} | fields
    task = yield "create_task", fields
    yield "get_task", {"id": task["id"]}
    yield "list_tasks", {"projectId": project}
    yield "get_project", {"id": project}


def advance_tasks(draw):
    """Move some tasks on to their next status."""
    status, following = draw.choice([("todo", "doing"), ("doing", "done")])
    tasks = yield "list_tasks", {"status": status}
    for task in draw.sample(tasks, 2):
        if sometimes(draw, 0.4):
            yield "update_task", {"id": task["id"] + 100, "status": following}
        yield "update_task", {"id": task["id"], "status": following}
        yield "get_task", {"id": task["id"]}
    yield "list_tasks", {"status": following, "sort": "points", "order": "desc"}


def browse_the_backlog(draw):
    """Page through the tasks, and look some up."""
    query = {"sort": draw.choice(["points", "title"]), "order": draw.choice(["asc", "desc"])}
    limit = draw.randint(3, 6)
    yield "list_tasks", query | {"page": 1, "limit": limit}
    tasks = yield "list_tasks", query | {"page": 2, "limit": limit}
    yield "get_user", {"id": tasks[0]["userId"]}
    yield "get_project", {"id": tasks[0]["projectId"]}
    yield "list_tasks", {"q": draw.choice(SUBJECTS)}
    yield "get_task", {"id": draw.randint(20, 40)}


def manage_a_user(draw):
    """Add a colleague, correct their role, and remove an account."""
    name = draw.choice(["Goran Ilic", "Hana Sato", "Ivo Marin", "Jade Roy"])
    yield "list_users", {"email": email_of(name)}
    user = yield "create_user", {"name": name, "email": email_of(name), "role": draw.choice(ROLES)}
    yield "update_user", {"id": user["id"], "role": draw.choice(ROLES)}
    yield "get_user", {"id": user["id"]}
    removed = draw.randint(4, 9)
    yield "delete_user", {"id": removed}
    if sometimes(draw, 0.6):
        yield "get_user", {"id": removed}
    yield "list_users", {"sort": "name"}


def manage_projects(draw):
    """Open a project, archive another, and delete the one that was archived before."""
    yield "list_projects", {}
    name = draw.choice(["Analytics", "Help center", "Newsletter"])
    project = yield "create_project", {"name": name, "userId": draw.randint(1, 6), "archived": False}
    yield "get_project", {"id": project["id"]}
    yield "update_project", {"id": draw.randint(1, 7), "archived": True}
    yield "delete_project", {"id": 4}
    if sometimes(draw, 0.6):
        yield "get_project", {"id": 4}
    yield "list_projects", {"archived": draw.choice([True, False])}
    yield "list_tasks", {"status": "todo", "limit": 5}


def clear_finished_tasks(draw):
    """Delete some finished tasks."""
    tasks = yield "list_tasks", {"status": "done"}
    for task in draw.sample(tasks, 2):
        yield "get_task", {"id": task["id"]}
        yield "delete_task", {"id": task["id"]}
        if sometimes(draw):
            yield draw.choice(["get_task", "delete_task"]), {"id": task["id"]}
    yield "list_tasks", {"status": "done", "projectId": draw.randint(1, 4)}


def offboard_a_user(draw):
    """Hand over the open work of someone who is leaving, and remove them."""
    leaver, heir = draw.sample(range(1, 7), 2)
    yield "get_user", {"id": leaver}
    tasks = yield "list_tasks", {"userId": leaver}
    unfinished = [task for task in tasks if task["status"] != "done"]
    for task in unfinished[:5]:
        yield "update_task", {"id": task["id"], "userId": heir}
    projects = yield "list_projects", {"userId": leaver}
    for project in projects:
        yield "update_project", {"id": project["id"], "userId": heir}
    yield "delete_user", {"id": leaver}
    if sometimes(draw, 0.8):
        yield "update_user", {"id": leaver, "role": "former"}
    yield "list_tasks", {"userId": heir}
    if tasks:
        yield "get_task", {"id": draw.choice(tasks)["id"]}


def copy_a_project(draw):
    """Start a project from the first tasks of another."""
    source = yield "get_project", {"id": draw.randint(1, 4)}
    tasks = yield "list_tasks", {"projectId": source["id"], "limit": draw.randint(2, 3)}
    fields = {"name": f"{source['name']} 2", "userId": source["userId"], "archived": False}
    if sometimes(draw):
        yield "create_project", {"id": source["id"]} | fields
    project = yield "create_project", fields
    for task in tasks:
        fields = {name: task[name] for name in FIELDS["task"]}
        yield "create_task", fields | {"projectId": project["id"], "status": "todo"}
    if sometimes(draw):
        yield "get_project", {"id": project["id"] + 1}
    yield "list_tasks", {"projectId": project["id"], "sort": "title"}
    yield "list_projects", {"q": source["name"]}


def split_a_task(draw):
    """Replace a large task by two smaller ones."""
    tasks = yield "list_tasks", {"sort": "points", "order": "desc", "limit": 4}
    large = draw.choice(tasks)
    yield "delete_task", {"id": large["id"]}
    if sometimes(draw, 0.7):
        yield "get_task", {"id": large["id"]}
    for part in (1, 2):
        fields = new_task(draw, large["projectId"], large["userId"])
        yield "create_task", fields | {"title": f"{large['title']}, part {part}", "points": large["points"] // 2}
    if sometimes(draw, 0.4):
        yield "update_task", {"id": large["id"], "status": "done"}
    yield "list_tasks", {"q": large["title"]}
    yield "list_tasks", {"userId": large["userId"], "status": "todo"}


def merge_projects(draw):
    """Fold one project into another."""
    source, target = draw.sample(range(1, 5), 2)
    kept = yield "get_project", {"id": target}
    tasks = yield "list_tasks", {"projectId": source, "status": draw.choice(["todo", "doing"])}
    for task in tasks:
        yield "update_task", {"id": task["id"], "projectId": target}
    yield "update_project", {"id": target, "name": f"{kept['name']} and more", "archived": False}
    yield "delete_project", {"id": source}
    if sometimes(draw, 0.6):
        yield "update_project", {"id": source, "archived": True}
    if sometimes(draw, 0.4):
        yield "delete_project", {"id": source}
    yield "list_tasks", {"projectId": source}
    yield "list_tasks", {"projectId": target, "page": draw.randint(1, 2), "limit": 4}


def staff_a_contractor(draw):
    """Bring in a contractor and give them the smallest open tasks."""
    name = draw.choice(["Kofi Mensah", "Lena Berg", "Mona Haddad"])
    if sometimes(draw, 0.6):
        yield "get_user", {"id": 7}
    user = yield "create_user", {"name": name, "email": email_of(name), "role": "contractor"}
    tasks = yield "list_tasks", {"status": "todo", "sort": "points", "limit": draw.randint(2, 3)}
    for task in tasks:
        yield "update_task", {"id": task["id"], "userId": user["id"], "status": "doing"}
    if sometimes(draw):
        yield "update_task", {"id": draw.randint(25, 30), "userId": user["id"]}
    yield "list_tasks", {"userId": user["id"]}
    yield "list_users", {"q": name.split()[1].lower()}


TRAINING_TASKS = [file_a_task, advance_tasks, browse_the_backlog, manage_a_user, manage_projects, clear_finished_tasks]
TEST_TASKS = [offboard_a_user, copy_a_project, split_a_task, merge_projects, staff_a_contractor]
SYSTEM = scripted_system("json-server", make_environment, TRAINING_TASKS, TEST_TASKS, export)
