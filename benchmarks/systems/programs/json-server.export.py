# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A json-server REST API over users, projects and tasks."""

import re

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "users": Table(key="id", fields=["id", "name", "email", "role"]),
    "projects": Table(key="id", fields=["id", "name", "userId", "archived"]),
    "tasks": Table(key="id", fields=["id", "title", "projectId", "userId", "status", "points"]),
}

_FIELDS = {
    "users": ["name", "email", "role"],
    "projects": ["name", "userId", "archived"],
    "tasks": ["title", "projectId", "userId", "status", "points"],
}
_LINKS = {"projects": {"userId": "users"}, "tasks": {"projectId": "projects", "userId": "users"}}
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


def _not_found():
    return Observation("{}", is_error=True)


def _check_id(id):
    if isinstance(id, bool) or not isinstance(id, int):
        raise Unknown("an id that is not an integer")


def _given(table, values):
    return {f: v for f, v in zip(_FIELDS[table], values) if v is not None}


def _text(value):
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, (int, str)):
        raise Unknown("a value of an unrecorded type")
    return str(value)


def _get(state, table, id):
    _check_id(id)
    return state[table][id] if id in state[table] else _not_found()


def _create(state, table, id, values):
    if None in values:
        raise Unknown("a null field")
    record = _given(table, values)
    if id is None:
        record["id"] = max(list(state[table].keys()) or [0]) + 1
    else:
        _check_id(id)
        if id <= 0:
            raise Unknown("an id that is not positive")
        if id in state[table]:
            return Observation(_DUPLICATE, is_error=True)
        record = {"id": id} | record
    state[table][record["id"]] = record
    return record


def _update(state, table, id, values):
    _check_id(id)
    if id not in state[table]:
        return _not_found()
    state[table][id] = state[table][id] | _given(table, values)
    return state[table][id]


def _orphans(state):
    found = []
    for table, links in _LINKS.items():
        for key, record in state[table].items():
            for field in links:
                _check_id(record[field])
            if any(record[field] not in state[parent] for field, parent in links.items()):
                found.append((table, key))
    return found


def _delete(state, table, id):
    """Every delete also sweeps, in one pass, the records whose parent is gone."""
    _check_id(id)
    if id not in state[table]:
        if _orphans(state):
            raise Unknown("a refused delete may still sweep orphans, and an error reply cannot write")
        return _not_found()
    del state[table][id]
    for name, key in _orphans(state):
        del state[name][key]
    return {}


def _list(state, table, values, q, sort, order, page, limit):
    filters = _given(table, values)
    if "" in filters.values():
        raise Unknown("an empty filter")
    rows = [r for r in state[table].values() if all(_text(r[f]) == _text(v) for f, v in filters.items())]
    if q:
        needle = _text(q).lower()
        rows = [r for r in rows if any(v and needle in _text(v).lower() for v in r.values())]
    if order not in (None, "asc", "desc"):
        raise Unknown("an unrecorded order")
    if sort:
        if not re.fullmatch(r"\w+", sort):
            raise Unknown("a compound sort")
        if sort == "id" or sort in _FIELDS[table]:
            rows = sorted(rows, key=lambda r: r[sort], reverse=order == "desc")
    for n in (page, limit):
        if n is not None and (not isinstance(n, int) or n < 1):
            raise Unknown("a page or limit below 1")
    if page is not None:
        size = limit or 10
        return rows[(page - 1) * size : page * size]
    return rows if limit is None else rows[:limit]


def create_project(state, name: str, userId: int, archived: bool, id=None):
    return _create(state, "projects", id, [name, userId, archived])


def create_task(state, title: str, projectId: int, userId: int, status: str, points: int, id=None):
    return _create(state, "tasks", id, [title, projectId, userId, status, points])


def create_user(state, name: str, email: str, role: str, id=None):
    return _create(state, "users", id, [name, email, role])


def delete_project(state, id: int):
    return _delete(state, "projects", id)


def delete_task(state, id: int):
    return _delete(state, "tasks", id)


def delete_user(state, id: int):
    return _delete(state, "users", id)


def get_project(state, id: int):
    return _get(state, "projects", id)


def get_task(state, id: int):
    return _get(state, "tasks", id)


def get_user(state, id: int):
    return _get(state, "users", id)


def list_projects(state, name=None, userId=None, archived=None, q=None, sort=None, order=None, page=None, limit=None):
    return _list(state, "projects", [name, userId, archived], q, sort, order, page, limit)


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
    return _list(state, "tasks", [title, projectId, userId, status, points], q, sort, order, page, limit)


def list_users(state, name=None, email=None, role=None, q=None, sort=None, order=None, page=None, limit=None):
    return _list(state, "users", [name, email, role], q, sort, order, page, limit)


def update_project(state, id: int, name=None, userId=None, archived=None):
    return _update(state, "projects", id, [name, userId, archived])


def update_task(state, id: int, title=None, projectId=None, userId=None, status=None, points=None):
    return _update(state, "tasks", id, [title, projectId, userId, status, points])


def update_user(state, id: int, name=None, email=None, role=None):
    return _update(state, "users", id, [name, email, role])


def _show_one(table, reply, args):
    if not reply.is_error:
        table.reveal(reply.value["id"], reply.value)
    elif reply.value == {} and "id" in args:
        table.reveal_missing(args["id"])
    elif "duplicate id" in reply.text and "id" in args:
        table.reveal_fields(args["id"], {"id": args["id"]})


def _show_list(table, reply, args):
    if reply.is_error:
        return
    for record in reply.value:
        table.reveal(record["id"], record)
    if not any(a in args for a in ("q", "sort", "order", "page", "limit")):
        table.reveal_keys([r["id"] for r in reply.value], **args)


def _show_gone(table, reply, args):
    if reply.value == {}:
        table.reveal_missing(args["id"])


@reveals("get_user", "create_user", "update_user")
def _user_shown(state, reply, args):
    _show_one(state["users"], reply, args)


@reveals("list_users")
def _users_listed(state, reply, args):
    _show_list(state["users"], reply, args)


@reveals("delete_user")
def _user_gone(state, reply, args):
    _show_gone(state["users"], reply, args)


@touches("create_user")
def _user_created(state, args):
    state["users"].may_grow()


@touches("update_user")
def _user_updated(state, args):
    state["users"].forget(args["id"])


@touches("delete_user")
def _user_deleted(state, args):
    state["users"].forget(args["id"])
    state["projects"].forget_all()
    state["tasks"].forget_all()


@reveals("get_project", "create_project", "update_project")
def _project_shown(state, reply, args):
    _show_one(state["projects"], reply, args)


@reveals("list_projects")
def _projects_listed(state, reply, args):
    _show_list(state["projects"], reply, args)


@reveals("delete_project")
def _project_gone(state, reply, args):
    _show_gone(state["projects"], reply, args)


@touches("create_project")
def _project_created(state, args):
    state["projects"].may_grow()


@touches("update_project")
def _project_updated(state, args):
    state["projects"].forget(args["id"])


@touches("delete_project")
def _project_deleted(state, args):
    state["projects"].forget(args["id"])
    state["projects"].forget_all()
    state["tasks"].forget_all()


@reveals("get_task", "create_task", "update_task")
def _task_shown(state, reply, args):
    _show_one(state["tasks"], reply, args)


@reveals("list_tasks")
def _tasks_listed(state, reply, args):
    _show_list(state["tasks"], reply, args)


@reveals("delete_task")
def _task_gone(state, reply, args):
    _show_gone(state["tasks"], reply, args)


@touches("create_task")
def _task_created(state, args):
    state["tasks"].may_grow()


@touches("update_task")
def _task_updated(state, args):
    state["tasks"].forget(args["id"])


@touches("delete_task")
def _task_deleted(state, args):
    state["tasks"].forget(args["id"])
    state["projects"].forget_all()
    state["tasks"].forget_all()
