# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A json-server REST API over users, projects and tasks."""

from nextstate import Observation, Table, Unknown, reveals, touches

_FIELDS = {
    "users": ["id", "name", "email", "role"],
    "projects": ["id", "name", "userId", "archived"],
    "tasks": ["id", "title", "projectId", "userId", "status", "points"],
}
tables = {name: Table(key="id", fields=fields) for name, fields in _FIELDS.items()}

_DUPLICATE = (
    "Error: Insert failed, duplicate id\n"
    "    at Function.insert (/app/node_modules/lodash-id/src/index.js:49:18)\n"
    "    at /app/node_modules/lodash/lodash.js:4461:28\n"
    "    at arrayReduce (/app/node_modules/lodash/lodash.js:698:21)\n"
    "    at baseWrapperValue (/app/node_modules/lodash/lodash.js:4460:14)\n"
    "    at LodashWrapper.wrapperValue (/app/node_modules/lodash/lodash.js:9145:14)\n"
    "    at create (/app/node_modules/json-server/lib/server/router/plural.js:216:48)\n"
    "    at Layer.handle [as handle_request] (/app/node_modules/express/lib/router/layer.js:95:5)\n"
    "    at next (/app/node_modules/express/lib/router/route.js:149:13)\n"
    "    at next (/app/node_modules/express/lib/router/route.js:145:7)\n"
    "    at Route.dispatch (/app/node_modules/express/lib/router/route.js:119:3)"
)


def _missing():
    return Observation("{}", is_error=True)


def _given(fields):
    return {k: v for k, v in fields.items() if v is not None}


def _text(value):
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value)


def _check_id(id):
    if isinstance(id, bool) or not isinstance(id, int):
        raise Unknown("an id that is not an integer")


def _get(state, name, id):
    _check_id(id)
    return state[name][id] if id in state[name] else _missing()


def _create(state, name, id, fields):
    table = state[name]
    if id is None:
        id = max(list(table.keys()) or [0]) + 1
        record = fields | {"id": id}
    else:
        _check_id(id)
        if id == 0:
            raise Unknown("id 0 may count as no id")
        if id in table:
            return Observation(_DUPLICATE, is_error=True)
        record = {"id": id} | fields
    table[id] = record
    return record


def _update(state, name, id, fields):
    _check_id(id)
    if id not in state[name]:
        return _missing()
    state[name][id] = state[name][id] | _given(fields)
    return state[name][id]


def _orphans(state):
    """Records that point at a user or project that does not exist."""
    users = list(state["users"].keys())
    projects = list(state["projects"].keys())
    found = [("projects", p["id"]) for p in state["projects"].values() if p["userId"] not in users]
    for t in state["tasks"].values():
        if t["userId"] not in users or t["projectId"] not in projects:
            found.append(("tasks", t["id"]))
    return found


def _delete(state, name, id):
    # Every delete, even of a missing record, sweeps the orphans in a single pass.
    _check_id(id)
    existed = id in state[name]
    if existed:
        del state[name][id]
    orphans = _orphans(state)
    for table, key in orphans:
        del state[table][key]
    if existed:
        return {}
    if orphans:
        raise Unknown("a refused delete that sweeps orphans: an error reply would discard that", wording_only=True)
    return _missing()


def _list(state, name, filters, q, sort, order, page, limit):
    filters = _given(filters)
    if "" in filters.values():
        raise Unknown("an empty filter may be dropped")
    if (page is not None and page < 1) or (limit is not None and limit < 1):
        raise Unknown("a page or limit below 1")
    rows = [r for r in state[name].values() if all(_text(r[k]) == _text(v) for k, v in filters.items())]
    if q:
        rows = [r for r in rows if any(v and _text(q).lower() in _text(v).lower() for v in r.values())]
    if sort:
        if order not in (None, "asc", "desc") or "." in sort or "[" in sort:
            raise Unknown("an unusual sort")
        keys = sort.split(",")
        for i in range(len(keys) - 1, -1, -1):
            field = keys[i]
            if field in _FIELDS[name]:
                rows = sorted(rows, key=lambda r: r[field], reverse=(i == 0 and order == "desc"))
    if page is not None:
        size = limit or 10
        return rows[(page - 1) * size : page * size]
    return rows if limit is None else rows[:limit]


def create_user(state, name, email, role, id=None):
    return _create(state, "users", id, {"name": name, "email": email, "role": role})


def get_user(state, id):
    return _get(state, "users", id)


def list_users(state, name=None, email=None, role=None, q=None, sort=None, order=None, page=None, limit=None):
    return _list(state, "users", {"name": name, "email": email, "role": role}, q, sort, order, page, limit)


def update_user(state, id, name=None, email=None, role=None):
    return _update(state, "users", id, {"name": name, "email": email, "role": role})


def delete_user(state, id):
    return _delete(state, "users", id)


def create_project(state, name, userId, archived, id=None):
    return _create(state, "projects", id, {"name": name, "userId": userId, "archived": archived})


def get_project(state, id):
    return _get(state, "projects", id)


def list_projects(state, name=None, userId=None, archived=None, q=None, sort=None, order=None, page=None, limit=None):
    return _list(state, "projects", {"name": name, "userId": userId, "archived": archived}, q, sort, order, page, limit)


def update_project(state, id, name=None, userId=None, archived=None):
    return _update(state, "projects", id, {"name": name, "userId": userId, "archived": archived})


def delete_project(state, id):
    return _delete(state, "projects", id)


def create_task(state, title, projectId, userId, status, points, id=None):
    return _create(
        state,
        "tasks",
        id,
        {"title": title, "projectId": projectId, "userId": userId, "status": status, "points": points},
    )


def get_task(state, id):
    return _get(state, "tasks", id)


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


def update_task(state, id, title=None, projectId=None, userId=None, status=None, points=None):
    return _update(
        state,
        "tasks",
        id,
        {"title": title, "projectId": projectId, "userId": userId, "status": status, "points": points},
    )


def delete_task(state, id):
    return _delete(state, "tasks", id)


def _show_one(table, reply, args):
    if not reply.is_error:
        table.reveal(reply.value["id"], reply.value)
    elif reply.value == {} and "id" in args:
        table.reveal_missing(args["id"])
    elif "duplicate id" in reply.text:
        table.reveal_fields(args["id"], {"id": args["id"]})


def _show_list(table, reply, args):
    if reply.is_error:
        return
    for row in reply.value:
        table.reveal(row["id"], row)
    if not args:
        table.reveal_keys([row["id"] for row in reply.value])


def _show_gone(table, reply, args):
    if reply.value == {}:
        table.reveal_missing(args["id"])


@reveals("create_user", "get_user", "update_user")
def _user_shown(state, reply, args):
    _show_one(state["users"], reply, args)


@reveals("list_users")
def _users_shown(state, reply, args):
    _show_list(state["users"], reply, args)


@reveals("delete_user")
def _user_gone(state, reply, args):
    _show_gone(state["users"], reply, args)


@reveals("create_project", "get_project", "update_project")
def _project_shown(state, reply, args):
    _show_one(state["projects"], reply, args)


@reveals("list_projects")
def _projects_shown(state, reply, args):
    _show_list(state["projects"], reply, args)


@reveals("delete_project")
def _project_gone(state, reply, args):
    _show_gone(state["projects"], reply, args)


@reveals("create_task", "get_task", "update_task")
def _task_shown(state, reply, args):
    _show_one(state["tasks"], reply, args)


@reveals("list_tasks")
def _tasks_shown(state, reply, args):
    _show_list(state["tasks"], reply, args)


@reveals("delete_task")
def _task_gone(state, reply, args):
    _show_gone(state["tasks"], reply, args)
