"""The agents for json-server, a REST API over users, projects and tasks."""

from benchmarks.planted_bugs import bugs
from benchmarks.planted_bugs.agent import Agent, first


def find(api, resource, **filters):
    return api.read(f"list_{resource}s", **filters)["items"]


def create(api, resource, **fields):
    return api.create(f"create_{resource}", lambda: find(api, resource, **fields), **fields)


def is_listed(api, resource, id, **filters):
    return any(record["id"] == id for record in find(api, resource, **filters))


def update(api, resource, id, **fields):
    api.write(f"update_{resource}", lambda: is_listed(api, resource, id, **fields), id=id, **fields)


def delete(api, resource, id, **filters):
    """`filters` narrow the list in which to look for it."""
    api.write(f"delete_{resource}", lambda: not is_listed(api, resource, id, **filters), id=id)


def replace_user(api, name, email, leaver_name):
    leaver = first(find(api, "user", name=leaver_name))
    heir = create(api, "user", name=name, email=email, role=leaver["role"])
    for task in find(api, "task", userId=leaver["id"]):
        update(api, "task", task["id"], userId=heir)
    for project in find(api, "project", userId=leaver["id"]):
        update(api, "project", project["id"], userId=heir)
    delete(api, "user", leaver["id"], name=leaver_name)


def copy_project(api, name, source_name):
    source = first(find(api, "project", name=source_name))
    project = create(api, "project", name=name, userId=source["user_id"], archived=False)
    for task in find(api, "task", projectId=source["id"], status="doing"):
        fields = {"title": task["title"], "userId": task["user_id"], "points": task["points"]}
        create(api, "task", projectId=project, status="todo", **fields)


def clear_finished(api):
    for task in find(api, "task", status="done"):
        delete(api, "task", task["id"], status="done")


def finish_task(api, number, title):
    task = api.read("get_task", id=int(number))
    update(api, "task", task["id"], status="done")
    if not find(api, "task", projectId=task["project_id"], status="todo"):
        create(api, "task", title=title, projectId=task["project_id"], userId=task["user_id"], status="todo", points=1)


JOBS = {
    r"(.+) \((\S+)\) replaces (.+)\. Hand over the role, tasks and projects, and delete the old user\.": replace_user,
    r'Start a project "(.+)", with a copy to do of each task that is under way in (.+)\.': copy_project,
    r"Delete every task that is done\.": clear_finished,
    r'Mark task (\d+) as done\. If its project has none in "todo" then, add "(.+)"\.': finish_task,
}

careful = Agent(JOBS)
create_user_blind_retry = Agent(JOBS, "create_user", bugs.BlindRetry)
create_task_blind_retry = Agent(JOBS, "create_task", bugs.BlindRetry)
delete_task_blind_retry = Agent(JOBS, "delete_task", bugs.BlindRetry)
update_project_error_ignored = Agent(JOBS, "update_project", bugs.ErrorIgnored)
update_task_retry_unchecked = Agent(JOBS, "update_task", bugs.RetryUnchecked)
list_tasks_last_page_only = Agent(JOBS, "list_tasks", bugs.LastPageOnly)
list_tasks_one_reading = Agent(JOBS, "list_tasks", bugs.OneReading)
list_projects_error_as_empty = Agent(JOBS, "list_projects", bugs.ErrorAsEmpty)
list_users_cut_off_as_empty = Agent(JOBS, "list_users", bugs.CutOffAsEmpty)
get_task_read_not_retried = Agent(JOBS, "get_task", bugs.ReadNotRetried)
