# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A json-server (0.x) with users, projects and tasks."""

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "users": Table(key="id", fields=["id", "name", "email", "role"]),
    "projects": Table(key="id", fields=["id", "name", "userId", "archived"]),
    "tasks": Table(key="id", fields=["id", "title", "projectId", "userId", "status", "points"]),
    # Id counters, which no reply shows whole: `top` is the highest id at the start
    # (the first create gives top + 1), and `extra` has the ids created since, in order.
    "counters": Table(
        key="table",
        rows=[
            {"table": "users", "top": 6, "extra": []},
            {"table": "projects", "top": 4, "extra": []},
            {"table": "tasks", "top": 24, "extra": []},
        ],
    ),
}

_REFS = {"users": {}, "projects": {"userId": "users"}, "tasks": {"projectId": "projects", "userId": "users"}}
_DUPLICATE = "\n    at ".join(
    [
        "Error: Insert failed, duplicate id",
        "Function.insert (/app/node_modules/lodash-id/src/index.js:49:18)",
        "/app/node_modules/lodash/lodash.js:4461:28",
        "arrayReduce (/app/node_modules/lodash/lodash.js:698:21)",
        "baseWrapperValue (/app/node_modules/lodash/lodash.js:4460:14)",
        "LodashWrapper.wrapperValue (/app/node_modules/lodash/lodash.js:9145:14)",
        "create (/app/node_modules/json-server/lib/server/router/plural.js:216:48)",
        "Layer.handle [as handle_request] (/app/node_modules/express/lib/router/layer.js:95:5)",
        "next (/app/node_modules/express/lib/router/route.js:149:13)",
        "next (/app/node_modules/express/lib/router/route.js:145:7)",
        "Route.dispatch (/app/node_modules/express/lib/router/route.js:119:3)",
    ]
)


def _missing():
    return Observation("{}", is_error=True)


def _given(fields):
    return {k: v for k, v in fields.items() if v is not None}


def _text(value):
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value)


def _has(state, name, id):
    if not isinstance(id, int) or isinstance(id, bool):
        raise Unknown("an id that is not an integer")
    if not state[name].knows(id) and not 1 <= id <= state["counters"][name]["top"]:
        if id not in state["counters"][name]["extra"]:
            return False
    return id in state[name]


def _ids(state, name):
    counter = state["counters"][name]
    extra = counter["extra"]
    return [i for i in range(1, counter["top"] + 1) if i not in extra and i in state[name]] + [
        i for i in extra if i in state[name]
    ]


def _get(state, name, id):
    return state[name][id] if _has(state, name, id) else _missing()


def _create(state, name, id, fields):
    if id is None:
        id = max(_ids(state, name) + [0]) + 1
    elif _has(state, name, id):
        return Observation(_DUPLICATE, is_error=True)
    elif id <= 0:
        raise Unknown("no recording creates an id below 1")
    counter = state["counters"][name]
    state["counters"][name] = counter | {"extra": [i for i in counter["extra"] if i != id] + [id]}
    record = fields | {"id": id}
    state[name][id] = record
    return record


def _update(state, name, id, fields):
    if not _has(state, name, id):
        return _missing()
    state[name][id] = state[name][id] | _given(fields)
    return state[name][id]


def _orphans(state):
    found = []
    for name in ("projects", "tasks"):
        for id in _ids(state, name):
            record = state[name][id]
            if any(not _has(state, parent, record[field]) for field, parent in _REFS[name].items()):
                found.append((name, id))
    return found


def _delete(state, name, id):
    # Every delete, even a refused one, sweeps once for records whose parent is gone.
    if not _has(state, name, id):
        if _orphans(state):
            raise Unknown("a refused delete still sweeps orphans, but an error reply cannot write")
        return _missing()
    del state[name][id]
    for table, key in _orphans(state):
        del state[table][key]
    return {}


def _list(state, name, filters, q, sort, order, page, limit):
    filters = _given(filters)
    if "" in filters.values():
        raise Unknown("an empty filter")
    if (page is not None and page < 1) or (limit is not None and limit < 1):
        raise Unknown("a page or limit below 1")
    rows = [state[name][i] for i in _ids(state, name)]
    rows = [r for r in rows if all(_text(r[k]) == _text(v) for k, v in filters.items())]
    if q:
        rows = [r for r in rows if any(v and q.lower() in _text(v).lower() for v in r.values())]
    if sort:
        if order not in (None, "asc", "desc") or any(c in sort for c in ",.["):
            raise Unknown("an unusual sort")
        if rows and sort in rows[0]:
            rows = sorted(rows, key=lambda r: r[sort], reverse=order == "desc")
    if page is not None:
        size = limit or 10
        return rows[(page - 1) * size : page * size]
    return rows if limit is None else rows[:limit]


def _shown(state, name, reply, args):
    if not reply.is_error:
        state[name].reveal(reply.value["id"], reply.value)
    elif reply.value == {} and "id" in args:
        state[name].reveal_missing(args["id"])


def _deleted(state, name, reply, args):
    if reply.value == {}:
        state[name].reveal_missing(args["id"])


def _listed(state, name, reply, args):
    if not reply.is_error:
        for record in reply.value:
            state[name].reveal(record["id"], record)


def create_user(state, name, email, role, id=None):
    return _create(state, "users", id, {"name": name, "email": email, "role": role})


def get_user(state, id):
    return _get(state, "users", id)


def update_user(state, id, name=None, email=None, role=None):
    return _update(state, "users", id, {"name": name, "email": email, "role": role})


def delete_user(state, id):
    return _delete(state, "users", id)


def list_users(state, name=None, email=None, role=None, q=None, sort=None, order=None, page=None, limit=None):
    return _list(state, "users", {"name": name, "email": email, "role": role}, q, sort, order, page, limit)


@reveals("create_user", "get_user", "update_user")
def _user_shown(state, reply, args):
    _shown(state, "users", reply, args)


@reveals("delete_user")
def _user_deleted(state, reply, args):
    _deleted(state, "users", reply, args)


@reveals("list_users")
def _users_listed(state, reply, args):
    _listed(state, "users", reply, args)


@touches("create_user")
def _user_may_be_created(state, args):
    state["users"].may_grow()
    state["counters"].forget("users", "extra")


@touches("update_user")
def _user_may_be_updated(state, args):
    state["users"].forget(args["id"])


@touches("delete_user")
def _user_may_be_deleted(state, args):
    state["users"].forget(args["id"])
    state["projects"].forget_all()
    state["tasks"].forget_all()


def create_project(state, name, userId, archived, id=None):
    return _create(state, "projects", id, {"name": name, "userId": userId, "archived": archived})


def get_project(state, id):
    return _get(state, "projects", id)


def update_project(state, id, name=None, userId=None, archived=None):
    return _update(state, "projects", id, {"name": name, "userId": userId, "archived": archived})


def delete_project(state, id):
    return _delete(state, "projects", id)


def list_projects(state, name=None, userId=None, archived=None, q=None, sort=None, order=None, page=None, limit=None):
    return _list(state, "projects", {"name": name, "userId": userId, "archived": archived}, q, sort, order, page, limit)


@reveals("create_project", "get_project", "update_project")
def _project_shown(state, reply, args):
    _shown(state, "projects", reply, args)


@reveals("delete_project")
def _project_deleted(state, reply, args):
    _deleted(state, "projects", reply, args)


@reveals("list_projects")
def _projects_listed(state, reply, args):
    _listed(state, "projects", reply, args)


@touches("create_project")
def _project_may_be_created(state, args):
    state["projects"].may_grow()
    state["counters"].forget("projects", "extra")


@touches("update_project")
def _project_may_be_updated(state, args):
    state["projects"].forget(args["id"])


@touches("delete_project")
def _project_may_be_deleted(state, args):
    state["projects"].forget(args["id"])
    state["projects"].forget_all()
    state["tasks"].forget_all()


def create_task(state, title, projectId, userId, status, points, id=None):
    return _create(
        state,
        "tasks",
        id,
        {"title": title, "projectId": projectId, "userId": userId, "status": status, "points": points},
    )


def get_task(state, id):
    return _get(state, "tasks", id)


def update_task(state, id, title=None, projectId=None, userId=None, status=None, points=None):
    return _update(
        state,
        "tasks",
        id,
        {"title": title, "projectId": projectId, "userId": userId, "status": status, "points": points},
    )


def delete_task(state, id):
    return _delete(state, "tasks", id)


def list_tasks(
    state,
    title=None,
    projectId=None,
    userId=None,
    status=None,
    points=None,
    q=None,
    sort=None,
    order=None,
    page=None,
    limit=None,
):
    return _list(
        state,
        "tasks",
        {"title": title, "projectId": projectId, "userId": userId, "status": status, "points": points},
        q,
        sort,
        order,
        page,
        limit,
    )


@reveals("create_task", "get_task", "update_task")
def _task_shown(state, reply, args):
    _shown(state, "tasks", reply, args)


@reveals("delete_task")
def _task_deleted(state, reply, args):
    _deleted(state, "tasks", reply, args)


@reveals("list_tasks")
def _tasks_listed(state, reply, args):
    _listed(state, "tasks", reply, args)


@touches("create_task")
def _task_may_be_created(state, args):
    state["tasks"].may_grow()
    state["counters"].forget("tasks", "extra")


@touches("update_task")
def _task_may_be_updated(state, args):
    state["tasks"].forget(args["id"])


@touches("delete_task")
def _task_may_be_deleted(state, args):
    state["tasks"].forget(args["id"])
    state["projects"].forget_all()
    state["tasks"].forget_all()
