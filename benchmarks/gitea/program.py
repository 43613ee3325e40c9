"""Gitea's API for repositories, issues, labels, milestones and comments, as one signed-in user sees it."""

import datetime
import json
import re

from nextstate import Table, Unknown, reveals, touches

BASE = "https://api.example"
SWAGGER = BASE + "/api/swagger"
EPOCH = "1970-01-01T00:00:00Z"
ZERO = "0001-01-01T00:00:00Z"

# Pull request settings of a new repository, and what is shown while pull requests are off.
PULLS_ON = {
    "ignore_whitespace_conflicts": False,
    "allow_merge_commits": True,
    "allow_rebase": True,
    "allow_rebase_explicit": True,
    "allow_squash_merge": True,
    "allow_fast_forward_only_merge": True,
    "allow_rebase_update": True,
    "allow_manual_merge": False,
    "autodetect_manual_merge": False,
    "default_delete_branch_after_merge": False,
    "default_merge_style": "merge",
    "default_allow_maintainer_edit": False,
}
PULLS_OFF = {k: False for k in PULLS_ON} | {"allow_manual_merge": True, "default_merge_style": "merge"}
TRACKER = {
    "enable_time_tracker": True,
    "allow_only_contributors_to_track_time": True,
    "enable_issue_dependencies": True,
}
REPO_OPTIONAL = ["internal_tracker", "external_tracker", "external_wiki"]
REPO_DEFAULTS = {
    "description": "",
    "empty": True,
    "private": False,
    "fork": False,
    "template": False,
    "mirror": False,
    "size": 28,
    "language": "",
    "link": "",
    "original_url": "",
    "website": "",
    "stars_count": 0,
    "forks_count": 0,
    "watchers_count": 1,
    "open_issues_count": 0,
    "open_pr_counter": 0,
    "release_counter": 0,
    "default_branch": "main",
    "archived": False,
    "created_at": EPOCH,
    "updated_at": EPOCH,
    "archived_at": EPOCH,
    "permissions": {"admin": True, "push": True, "pull": True},
    "has_code": True,
    "has_issues": True,
    "internal_tracker": TRACKER,
    "external_tracker": None,
    "external_wiki": None,
    "has_wiki": True,
    "has_pull_requests": True,
    "has_projects": True,
    "projects_mode": "all",
    "has_releases": True,
    "has_packages": True,
    "has_actions": True,
    "avatar_url": "",
    "internal": False,
    "mirror_interval": "",
    "object_format_name": "sha1",
    "mirror_updated": ZERO,
    "topics": [],
    "licenses": [],
} | PULLS_ON
REPO_FIELDS = ["id", "name"] + list(REPO_DEFAULTS)
LABEL_FIELDS = ["id", "name", "exclusive", "is_archived", "color", "description"]
MILESTONE_FIELDS = [
    "id",
    "title",
    "description",
    "state",
    "open_issues",
    "closed_issues",
    "created_at",
    "updated_at",
    "closed_at",
    "due_on",
]
ISSUE_FIELDS = [
    "id",
    "number",
    "title",
    "body",
    "ref",
    "state",
    "comments",
    "created_at",
    "updated_at",
    "closed_at",
    "due_date",
]
COMMENT_FIELDS = ["id", "body", "created_at", "updated_at"]

# `rows` holds only what no reply shows whole: which ids exist at the start, the counters and the hidden events.
# The records' contents come from the hooks.
tables = {
    "me": Table(),
    "repos": Table(key="id", fields=REPO_FIELDS),
    "labels": Table(key="id", fields=LABEL_FIELDS + ["repo_id"], rows=[{"id": n, "repo_id": 1} for n in range(1, 5)]),
    "milestones": Table(
        key="id", fields=MILESTONE_FIELDS + ["repo_id"], rows=[{"id": n, "repo_id": 1} for n in (1, 2)]
    ),
    "issues": Table(
        key=("repo_id", "number"),
        fields=ISSUE_FIELDS + ["repo_id", "label_ids", "milestone_id", "assigned"],
        # Issue 4 is in no list of open issues, and is the one that milestone 1 counts as closed.
        rows=[
            {"repo_id": 1, "number": n, "id": n} | ({"state": "closed", "milestone_id": 1} if n == 4 else {})
            for n in range(1, 7)
        ],
    ),
    "comments": Table(
        key="id", fields=COMMENT_FIELDS + ["repo_id", "number"], rows=[{"id": n, "repo_id": 1} for n in (10, 11, 12)]
    ),
    # Timeline events (label added, title changed, ...) take their ids from the comments' sequence. Number 0: issue not known.
    "events": Table(
        key="id", rows=[{"id": n, "repo_id": 1, "number": 0, "label": 0, "sure": True} for n in range(1, 10)]
    ),
    "counters": Table(
        key="name",
        fields=["name", "last"],
        rows=[
            {"name": k, "last": v}
            for k, v in {"repo": 1, "label": 4, "milestone": 2, "issue": 6, "comment": 12, "index:1": 6}.items()
        ],
    ),
    "redirects": Table(key="name", rows=[]),
}


# ---- Replies. A refusal is raised as ValueError(reply), which `_refusal` turns into the reply.


def _refusal(error, method, *path, query=()):
    """`method` and `path` (below the repository) are the request's, which a redirect repeats."""
    text = str(error)
    if text.startswith("MOVED "):
        return _moved(text[6:], method, path, query)
    if not text.startswith("REPLY "):
        raise Unknown(text)
    return json.loads(text[6:])


def _moved(full_name, method, path, query):
    if any([v is not None for v in query]) or not all([re.fullmatch(r"[A-Za-z0-9_.-]+", str(p)) for p in path]):
        _unworded("how a redirect spells a query or an escaped path")
    location = "/".join(["/api/v1/repos", full_name] + [str(p) for p in path])
    if method != "GET":
        return {"status": 301, "headers": {"Location": location}}
    return {
        "status": 301,
        "headers": {"Content-Type": "text/html; charset=utf-8", "Location": location},
        "text": f'<a href="{location}">Moved Permanently</a>.\n\n',
    }


def _refuse(reply):
    raise ValueError("REPLY " + json.dumps(reply))


def _fail(status, message):
    _refuse({"status": status, "body": {"message": message, "url": SWAGGER}})


def _missing(error=None):
    _refuse({"status": 404, "body": {"errors": [error] if error else None, "message": "not found", "url": SWAGGER}})


def _unworded(why):
    raise Unknown(why, wording_only=True)


def _ok(body, status=200):
    return {"status": status, "body": body}


def _listed(total, body, links=None):
    reply = {"status": 200, "headers": {"X-Total-Count": total}, "body": body}
    return reply | {"links": links} if links else reply


# ---- Arguments


def _typed(kind, *values):
    for value in values:
        if value is not None and (not isinstance(value, kind) or (kind is int and isinstance(value, bool))):
            _unworded("a field of the wrong type")


def _typed_list(kind, values):
    _typed(list, values)
    _typed(kind, *(values or []))
    if None in (values or []):
        raise Unknown("null in a list")


def _required(field, value):
    if not value:
        _fail(422, f"[{field}]: Required")


def _int(value):
    if not re.fullmatch(r"-?[0-9]{1,18}", str(value)):
        raise Unknown("an id that is not a number")
    return int(value)


def _query_int(value):
    return int(value) if re.fullmatch(r"-?[0-9]{1,18}", str(value)) else 0


def _query(value):
    if value is None:
        return ""
    if isinstance(value, (bool, list, dict)):
        raise Unknown("a query parameter of an odd type")
    return str(value)


def _now(later=0):
    return (datetime.datetime.now() + datetime.timedelta(seconds=later)).strftime("%Y-%m-%dT%H:%M:%SZ")


def _time(value, prefix="[]: "):
    if value is None:
        return None
    _typed(str, value)
    if re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", value):
        try:
            datetime.datetime.fromisoformat(value[:-1])
        except ValueError:
            _unworded("a time out of range")
        return value
    if re.match(r"\d{4}-\d\d-\d\dT", value):
        raise Unknown("a time with an offset or a fraction")
    if re.match(r"\d", value) or not re.fullmatch(r"[ -~]*", value) or re.search(r'["\\&<>%+]', value):
        _unworded("a malformed time")
    _fail(422, f'{prefix}parsing time "{value}" as "2006-01-02T15:04:05Z07:00": cannot parse "{value}" as "2006"')


def _deadline(value):
    value = _time(value)
    if value is not None and (value < "1970-01-02" or value >= "9999"):
        raise Unknown("a deadline at the edge of time")
    return value


def _end_of_day(value):
    return value[:10] + "T23:59:59Z" if value else None


def _window(since, before):
    before = _time(_query(before).strip() or None, "")
    since = _time(_query(since).strip() or None, "")
    if before is not None and ZERO < before < EPOCH:
        raise Unknown("a time before 1970")
    return [t if t and t > EPOCH else None for t in (since, before)]


def _within(rows, window):
    since, before = window
    if since and before and since > before:
        return []
    return [r for r in rows if (not since or r["updated_at"] >= since) and (not before or r["updated_at"] <= before)]


def _page_size(limit):
    size = _query_int(limit)
    return 30 if size <= 0 else min(size, 50)


def _page_if_asked(rows, page, limit):
    page, size = _query_int(page), _page_size(limit)
    if page < 0 and len(rows) > size:
        raise Unknown("a negative page")
    return rows[(page - 1) * size : page * size] if page > 0 else rows


def _page_with_links(rows, page, limit):
    page, size = max(_query_int(page), 1), _page_size(limit)
    last = max((len(rows) + size - 1) // size, 1)
    current = min(page, last)
    links = {}
    if current < last:
        links = {"next": {"page": current + 1}, "last": {"page": last}}
    if current > 1:
        links = links | {"first": {"page": 1}, "prev": {"page": current - 1}}
    return rows[(page - 1) * size : page * size], links


def _color(value):
    color = value.strip().lower()
    if not re.fullmatch(r"#?([0-9a-f]{6}|[0-9a-f]{3})", color):
        if len(color.encode()) in (3, 6):
            _unworded("an invalid color as long as a valid one")
        _fail(422, "invalid color: " + color)
    color = color.lstrip("#")
    return color if len(color) == 6 else "".join([c + c for c in color])


def _check_repo_name(name):
    if len(name) > 100 or name.lower() in (".", "..", "-") or re.search(r"\.(git|wiki|rss|atom)$", name.lower()):
        _unworded("a reserved or overlong name")


def _plain(*texts):
    for text in texts:
        if text and re.search(r"[#!]\d|@\w", text):
            raise Unknown("a reference or mention in a text")


def _given(values):
    return {k: v for k, v in values.items() if v is not None}


# ---- Records


def _next(state, name):
    last = state["counters"][name]["last"] + 1
    state["counters"][name] = {"name": name, "last": last}
    return last


def _set(state, table, key, changes):
    state[table][key] = state[table][key] | changes


def _key(issue):
    return (issue["repo_id"], issue["number"])


def _login(state):
    return state["me"][()]["login"]


def _is_me(state, name):
    return name.lower() == _login(state).lower()


def _find_repo(state, name):
    for repo in state["repos"].values():
        if repo["name"].lower() == name.lower():
            return repo
    return None


def _repo(state, owner, name):
    if not _is_me(state, str(owner)):
        _unworded("no recording names another owner")
    if not re.fullmatch(r"[^/?#%]+", str(name)) or name in (".", ".."):
        raise Unknown("a name that changes the path")
    repo = _find_repo(state, str(name))
    if repo is None:
        if str(name).lower() in state["redirects"]:
            if owner != _login(state) or str(name) != str(name).lower():
                _unworded("the case of the names in a redirect")
            target = state["repos"][state["redirects"][str(name).lower()]["repo_id"]]
            raise ValueError("MOVED " + _full_name(state, target))
        _missing()
    return repo


def _has_tracker(repo):
    return repo["internal_tracker"] is not None


def _issue_repo(state, owner, name, pulls_suffice=False):
    repo = _repo(state, owner, name)
    if not _has_tracker(repo):
        if not repo["has_pull_requests"]:
            _missing()
        if not pulls_suffice:
            raise Unknown("issues are off while pull requests are on")
    return repo


def _not_archived(state, repo):
    if repo["archived"]:
        _fail(423, f"{_login(state)}/{repo['name']} is archived")


def _issue(state, repo, index, status=404):
    key = (repo["id"], _int(index))
    if key not in state["issues"]:
        if status == 500:
            _fail(500, "")
        _missing()
    return state["issues"][key]


def _owned(state, table, repo, id):
    row = state[table].get(id)
    return row if row is not None and row["repo_id"] == repo["id"] else None


def _milestone_named(state, repo, name):
    rows = [m for m in state["milestones"].where(repo_id=repo["id"]) if m["title"] == name]
    return sorted(rows, key=lambda m: m["id"])[0] if rows else None


def _milestone(state, repo, id):
    if not re.fullmatch(r"[^/?#%]+", str(id)):
        raise Unknown("a name that changes the path")
    row = _owned(state, "milestones", repo, _query_int(id))
    if row is None:
        row = _milestone_named(state, repo, str(id))
    if row is None:
        _missing()
    return row


def _comment(state, repo, id):
    """The comment, or None for a timeline event."""
    id = _int(id)
    plain = id in state["comments"]
    row = state["comments"][id] if plain else state["events"].get(id)
    if row is None:
        _missing(f"comment does not exist [id: {id}, issue_id: 0]")
    if not plain and not row["sure"]:
        _unworded("this event may have been deleted")
    if row["repo_id"] != repo["id"]:
        _refuse({"status": 404})
    return row if plain else None


def _event(state, key, label=0):
    if state["counters"].knows("comment", "last"):
        id = _next(state, "comment")
        state["events"][id] = {"id": id, "repo_id": key[0], "number": key[1], "label": label, "sure": True}
    else:
        state["events"].may_grow()


def _count_in_milestone(state, id, status, step, now):
    if id:
        field = status + "_issues"
        _set(state, "milestones", id, {field: state["milestones"][id][field] + step, "updated_at": now})


def _count_in_repo(state, id, step):
    _set(state, "repos", id, {"open_issues_count": state["repos"][id]["open_issues_count"] + step})


def _count_comments(state, key, step):
    if state["issues"].knows(key, "comments"):
        _set(state, "issues", key, {"comments": state["issues"][key]["comments"] + step})
    else:
        state["issues"].forget(key, "comments")


def _check_unscoped(state, ids):
    for id in ids:
        label = state["labels"][id]
        if "/" in label["name"] and label["exclusive"]:
            raise Unknown("scoped exclusive labels")


def _set_labels(state, issue, ids):
    old = issue["label_ids"]
    changed = [n for n in ids if n not in old] + [n for n in old if n not in ids]
    for id in changed:
        _event(state, _key(issue), id)
    if changed:
        _set(state, "issues", _key(issue), {"label_ids": sorted(ids), "updated_at": _now()})


def _chosen_labels(state, repo, labels):
    names = [x for x in labels or [] if isinstance(x, str)]
    ids = [x for x in labels or [] if isinstance(x, int) and not isinstance(x, bool)]
    if len(names) + len(ids) != len(labels or []):
        raise Unknown("a label that is neither a name nor an id")
    if names and ids:
        _fail(400, "labels should be an array of strings or integers")
    if names:
        ids = [x["id"] for x in state["labels"].where(repo_id=repo["id"]) if x["name"] in names]
    ids = sorted([n for n in set(ids) if _owned(state, "labels", repo, n) is not None])
    _check_unscoped(state, ids)
    return ids


def _assignee_names(assignee, assignees):
    names = list(assignees or [])
    if "" in names:
        raise Unknown("an empty name among the assignees")
    return [assignee] + names if assignee and assignee not in names else names


# ---- Views


def _user_view(state, kind="self"):
    me = state["me"][()]
    user = {k: v for k, v in me.items()}
    if kind != "self":
        user = user | {"language": "", "is_admin": False, "last_login": ZERO, "active": False}
    if kind == "public":
        user["email"] = user["login"] + "@noreply.localhost"
    return user


def _full_name(state, repo):
    return _login(state) + "/" + repo["name"]


def _repo_view(state, repo):
    full = _full_name(state, repo)
    view = {k: repo[k] for k in REPO_FIELDS if k not in REPO_OPTIONAL or repo[k] is not None}
    return view | {
        "owner": _user_view(state, "owner"),
        "full_name": full,
        "html_url": f"{BASE}/{full}",
        "url": f"{BASE}/api/v1/repos/{full}",
        "languages_url": f"{BASE}/api/v1/repos/{full}/languages",
        "ssh_url": f"git@localhost:{full}.git",
        "clone_url": f"{BASE}/{full}.git",
    }


def _label_view(state, repo, label):
    return {k: label[k] for k in LABEL_FIELDS} | {
        "url": f"{BASE}/api/v1/repos/{_full_name(state, repo)}/labels/{label['id']}"
    }


def _by_name(labels):
    return sorted(labels, key=lambda x: (x["name"], x["id"]))


def _issue_labels(state, repo, key):
    labels = [state["labels"][n] for n in state["issues"][key]["label_ids"] if n in state["labels"]]
    return [_label_view(state, repo, x) for x in _by_name(labels)]


def _milestone_view(state, id):
    row = state["milestones"][id]
    return {k: row[k] for k in MILESTONE_FIELDS}


def _issue_view(state, repo, key):
    issue, full = state["issues"][key], _full_name(state, repo)
    assignee = _user_view(state, "public") if issue["assigned"] else None
    return {k: issue[k] for k in ISSUE_FIELDS} | {
        "url": f"{BASE}/api/v1/repos/{full}/issues/{key[1]}",
        "html_url": f"{BASE}/{full}/issues/{key[1]}",
        "user": _user_view(state),
        "original_author": "",
        "original_author_id": 0,
        "assets": [],
        "labels": _issue_labels(state, repo, key),
        "milestone": _milestone_view(state, issue["milestone_id"]) if issue["milestone_id"] else None,
        "assignee": assignee,
        "assignees": [assignee] if assignee else None,
        "is_locked": False,
        "time_estimate": 0,
        "pull_request": None,
        "pin_order": 0,
        "repository": {"id": repo["id"], "name": repo["name"], "owner": _login(state), "full_name": full},
    }


def _comment_view(state, repo, comment):
    url = f"{BASE}/{_full_name(state, repo)}/issues/{comment['number']}"
    return {k: comment[k] for k in COMMENT_FIELDS} | {
        "html_url": f"{url}#issuecomment-{comment['id']}",
        "pull_request_url": "",
        "issue_url": url,
        "user": _user_view(state, "public"),
        "original_author": "",
        "original_author_id": 0,
        "assets": [],
    }


# ---- The user and repositories


def userGetCurrent(state):
    return _ok(_user_view(state))


def userCurrentListRepos(state, page=None, limit=None):
    repos = sorted(state["repos"].values(), key=lambda r: r["name"])
    names = [r["name"].lower() for r in repos]
    if names != sorted(names):
        raise Unknown("whether the order of repositories minds case")
    if not repos:
        raise Unknown("no recording lists the repositories when there are none")
    if not all([r["has_code"] for r in repos]):
        raise Unknown("no recording lists a repository whose code is off")
    rows, links = _page_with_links(repos, page, limit)
    return _listed(len(repos), [_repo_view(state, r) for r in rows], links)


def repoGet(state, owner, repo):
    try:
        return _ok(_repo_view(state, _repo(state, owner, repo)))
    except ValueError as error:
        return _refusal(error, "GET")


def createCurrentUserRepo(
    state,
    auto_init=None,
    default_branch=None,
    description=None,
    gitignores=None,
    issue_labels=None,
    license=None,
    name=None,
    object_format_name=None,
    private=None,
    readme=None,
    template=None,
    trust_model=None,
):
    try:
        _typed(bool, auto_init, private, template)
        _typed(
            str,
            default_branch,
            description,
            gitignores,
            issue_labels,
            license,
            name,
            object_format_name,
            readme,
            trust_model,
        )
        _required("Name", name)
        if re.search(r"[^A-Za-z0-9_.-]", name):
            _fail(422, "[Name]: AlphaDashDot")
        _check_repo_name(name)
        if len(description or "") > 2048 or len(default_branch or "") > 100:
            _unworded("an overlong field")
        if re.search(r"[\x00-\x20~^:?*\[\\]|\.\.|//|@\{|^/|[/.]$|\.lock$", default_branch or ""):
            _fail(422, "[DefaultBranch]: GitRefName")
        if object_format_name not in (None, "", "sha1", "sha256"):
            _unworded("an unsupported object format")
        if auto_init and readme and readme != "Default":
            _fail(400, "readme template does not exist, available templates: [Default]")
        if issue_labels:
            if issue_labels in ("Default", "Advanced"):
                raise Unknown("the labels of a label template")
            if re.search(r'["\\\x00-\x1f]', issue_labels):
                _unworded("a template name that needs quoting")
            _fail(
                422, f'failed to load label template file "{issue_labels}": label template "{issue_labels}" not found'
            )
        if _find_repo(state, name) is not None:
            _fail(409, "The repository with the same name already exists.")
        if auto_init and (license or gitignores):
            if re.search(r"[A-Z]", (license or "") + (gitignores or "")):
                raise Unknown("which license and gitignore templates exist")
            # The server fails with a 500, yet uses up an id. `_repo_half_created` marks the counter as unknown.
            _fail(500, "")
        id, now = _next(state, "repo"), _now()
        state["repos"][id] = REPO_DEFAULTS | {
            "id": id,
            "name": name,
            "description": description or "",
            "empty": not auto_init,
            "private": bool(private),
            "template": bool(template),
            "has_actions": not template,
            "default_branch": default_branch or "main",
            "object_format_name": object_format_name or "sha1",
            "licenses": [license] if license else [],
            # The repository is stamped again once its git directory is set up, which is up to a second later.
            "created_at": now,
            "updated_at": _now(1),
        }
        state["counters"][f"index:{id}"] = {"name": f"index:{id}", "last": 0}
        state["redirects"].pop(name.lower(), None)
        return _ok(_repo_view(state, state["repos"][id]), 201)
    except ValueError as error:
        return _refusal(error, "POST")


def repoEdit(
    state,
    owner,
    repo,
    allow_fast_forward_only_merge=None,
    allow_manual_merge=None,
    allow_merge_commits=None,
    allow_rebase=None,
    allow_rebase_explicit=None,
    allow_rebase_update=None,
    allow_squash_merge=None,
    archived=None,
    autodetect_manual_merge=None,
    default_allow_maintainer_edit=None,
    default_branch=None,
    default_delete_branch_after_merge=None,
    default_merge_style=None,
    description=None,
    enable_prune=None,
    external_tracker=None,
    external_wiki=None,
    has_actions=None,
    has_code=None,
    has_issues=None,
    has_packages=None,
    has_projects=None,
    has_pull_requests=None,
    has_releases=None,
    has_wiki=None,
    ignore_whitespace_conflicts=None,
    internal_tracker=None,
    mirror_interval=None,
    name=None,
    private=None,
    projects_mode=None,
    template=None,
    website=None,
):
    try:
        repo = _repo(state, owner, repo)
        pulls = _given(
            {
                "allow_fast_forward_only_merge": allow_fast_forward_only_merge,
                "allow_manual_merge": allow_manual_merge,
                "allow_merge_commits": allow_merge_commits,
                "allow_rebase": allow_rebase,
                "allow_rebase_explicit": allow_rebase_explicit,
                "allow_rebase_update": allow_rebase_update,
                "allow_squash_merge": allow_squash_merge,
                "autodetect_manual_merge": autodetect_manual_merge,
                "default_allow_maintainer_edit": default_allow_maintainer_edit,
                "default_delete_branch_after_merge": default_delete_branch_after_merge,
                "ignore_whitespace_conflicts": ignore_whitespace_conflicts,
            }
        )
        changes = _given(
            {
                "archived": archived,
                "has_actions": has_actions,
                "has_code": has_code,
                "has_issues": has_issues,
                "has_packages": has_packages,
                "has_projects": has_projects,
                "has_pull_requests": has_pull_requests,
                "has_releases": has_releases,
                "has_wiki": has_wiki,
                "private": private,
                "template": template,
            }
        )
        _typed(bool, enable_prune, *(list(pulls.values()) + list(changes.values())))
        _typed(str, default_branch, default_merge_style, description, mirror_interval, name, projects_mode, website)
        _typed(dict, external_tracker, external_wiki, internal_tracker)
        _typed(bool, *[(internal_tracker or {}).get(k) for k in TRACKER])
        _typed(str, *(list((external_tracker or {}).values()) + list((external_wiki or {}).values())))
        if len(description or "") > 2048 or len(website or "") > 1024 or len(name or "") > 100:
            _unworded("an overlong field")
        if projects_mode == "":
            raise Unknown("an empty projects mode")
        if projects_mode not in (None, "repo", "owner", "all"):
            if name is not None and not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
                _unworded("which of two invalid fields is named")
            _fail(422, "[ProjectsMode]: In")
        changes = changes | _given({"description": description, "website": website, "name": name})
        if name is not None and name.lower() != repo["name"].lower():
            if not re.fullmatch(r"[A-Za-z0-9_.-]+", name) or _find_repo(state, name) is not None:
                _unworded("a new name that is invalid or taken")
            _check_repo_name(name)
            state["redirects"][repo["name"].lower()] = {"name": repo["name"].lower(), "repo_id": repo["id"]}
            state["redirects"].pop(name.lower(), None)
        if default_branch is not None and repo["empty"]:
            if not re.fullmatch(r"[A-Za-z0-9_!-]+", default_branch):
                raise Unknown("an odd default branch")
            changes["default_branch"] = default_branch
        # A unit's settings count only when its has_... switch is sent with them.
        if has_issues is not None:
            tracker = None
            if has_issues and external_tracker is not None:
                raise Unknown("no recording switches to an external tracker")
            if has_issues and internal_tracker is not None:
                tracker = {k: bool(internal_tracker.get(k)) for k in TRACKER}
            elif has_issues:
                tracker = repo["internal_tracker"] or TRACKER
            changes = changes | {"internal_tracker": tracker, "external_tracker": None}
        if has_wiki is not None:
            changes["external_wiki"] = None
            if has_wiki and external_wiki is not None:
                url = external_wiki.get("external_wiki_url") or ""
                if not re.fullmatch(r"https?://[a-z][a-z0-9.-]+(/[\w./-]*)?", url):
                    raise Unknown("an odd wiki address")
                changes["external_wiki"] = {"external_wiki_url": url}
        if has_pull_requests:
            if not repo["has_pull_requests"]:
                changes = changes | PULLS_ON | {"allow_manual_merge": True}
            if default_merge_style == "":
                raise Unknown("an empty merge style")
            changes = changes | pulls | _given({"default_merge_style": default_merge_style})
        elif has_pull_requests is not None:
            changes = changes | PULLS_OFF
        if has_projects and projects_mode is not None:
            changes["projects_mode"] = projects_mode
        elif has_projects is False:
            changes["projects_mode"] = "all"
        if archived is not None:
            changes["archived_at"] = _now() if archived else EPOCH
        _set(state, "repos", repo["id"], changes)
        return _ok(_repo_view(state, state["repos"][repo["id"]]))
    except ValueError as error:
        return _refusal(error, "PATCH")


def repoDelete(state, owner, repo):
    try:
        id = _repo(state, owner, repo)["id"]
        for table in ("labels", "milestones", "comments", "events"):
            for row in state[table].known(repo_id=id):
                del state[table][row["id"]]
        for row in state["issues"].known(repo_id=id):
            del state["issues"][_key(row)]
        for row in state["redirects"].known(repo_id=id):
            del state["redirects"][row["name"]]
        del state["repos"][id]
        return {"status": 204}
    except ValueError as error:
        return _refusal(error, "DELETE")


# ---- Labels


def issueListLabels(state, owner, repo, page=None, limit=None):
    try:
        repo = _repo(state, owner, repo)
        rows = _by_name(state["labels"].where(repo_id=repo["id"]))
        return _listed(len(rows), [_label_view(state, repo, x) for x in _page_if_asked(rows, page, limit)])
    except ValueError as error:
        return _refusal(error, "GET", "labels", query=(page, limit))


def issueGetLabel(state, owner, repo, id):
    try:
        repo = _repo(state, owner, repo)
        label = _owned(state, "labels", repo, _int(id))
        if label is None:
            _missing()
        return _ok(_label_view(state, repo, label))
    except ValueError as error:
        return _refusal(error, "GET", "labels", id)


def issueCreateLabel(state, owner, repo, color=None, description=None, exclusive=None, is_archived=None, name=None):
    try:
        repo = _repo(state, owner, repo)
        _typed(str, color, description, name)
        _typed(bool, exclusive, is_archived)
        _required("Name", name)
        _required("Color", color)
        color = _color(color)
        id = _next(state, "label")
        state["labels"][id] = {
            "id": id,
            "repo_id": repo["id"],
            "name": name,
            "color": color,
            "description": description or "",
            "exclusive": bool(exclusive),
            "is_archived": bool(is_archived),
        }
        return _ok(_label_view(state, repo, state["labels"][id]), 201)
    except ValueError as error:
        return _refusal(error, "POST", "labels")


def issueEditLabel(state, owner, repo, id, color=None, description=None, exclusive=None, is_archived=None, name=None):
    try:
        repo, id = _repo(state, owner, repo), _int(id)
        _typed(str, color, description, name)
        _typed(bool, exclusive, is_archived)
        if _owned(state, "labels", repo, id) is None:
            _missing()
        _set(
            state,
            "labels",
            id,
            _given(
                {
                    "name": name,
                    "description": description,
                    "exclusive": exclusive,
                    "is_archived": bool(is_archived),
                    "color": None if color is None else _color(color),
                }
            ),
        )
        return _ok(_label_view(state, repo, state["labels"][id]))
    except ValueError as error:
        return _refusal(error, "PATCH", "labels", id)


def issueDeleteLabel(state, owner, repo, id):
    try:
        repo, id = _repo(state, owner, repo), _int(id)
        if _owned(state, "labels", repo, id) is not None:
            del state["labels"][id]
            for issue in state["issues"].known(repo_id=repo["id"]):
                if not state["issues"].knows(_key(issue), "label_ids"):
                    state["issues"].forget(_key(issue), "label_ids")
                elif id in issue["label_ids"]:
                    _set(state, "issues", _key(issue), {"label_ids": [n for n in issue["label_ids"] if n != id]})
            for event in state["events"].known(repo_id=repo["id"]):
                if event["label"] or not event["number"]:
                    _set(state, "events", event["id"], {"sure": False})
        return {"status": 204}
    except ValueError as error:
        return _refusal(error, "DELETE", "labels", id)


def issueGetLabels(state, owner, repo, index):
    try:
        repo = _issue_repo(state, owner, repo)
        return _ok(_issue_labels(state, repo, _key(_issue(state, repo, index))))
    except ValueError as error:
        return _refusal(error, "GET", "issues", index, "labels")


def issueAddLabel(state, owner, repo, index, labels=None):
    try:
        repo = _issue_repo(state, owner, repo)
        _typed(list, labels)
        issue = _issue(state, repo, index)
        ids = _chosen_labels(state, repo, labels)
        _set_labels(state, issue, sorted(set(ids + issue["label_ids"])))
        return _ok(_issue_labels(state, repo, _key(issue)))
    except ValueError as error:
        return _refusal(error, "POST", "issues", index, "labels")


def issueReplaceLabels(state, owner, repo, index, labels=None):
    try:
        repo = _issue_repo(state, owner, repo)
        _typed(list, labels)
        issue = _issue(state, repo, index)
        _set_labels(state, issue, _chosen_labels(state, repo, labels))
        return _ok(_issue_labels(state, repo, _key(issue)))
    except ValueError as error:
        return _refusal(error, "PUT", "issues", index, "labels")


def issueRemoveLabel(state, owner, repo, index, id):
    try:
        issue, id = _issue(state, _issue_repo(state, owner, repo), index), _int(id)
        if id not in state["labels"]:
            _fail(422, "label does not exist [label_id: 0]")
        _set_labels(state, issue, [n for n in issue["label_ids"] if n != id])
        return {"status": 204}
    except ValueError as error:
        return _refusal(error, "DELETE", "issues", index, "labels", id)


def issueClearLabels(state, owner, repo, index):
    try:
        _set_labels(state, _issue(state, _issue_repo(state, owner, repo), index), [])
        return {"status": 204}
    except ValueError as error:
        return _refusal(error, "DELETE", "issues", index, "labels")


# ---- Milestones


def issueGetMilestonesList(state, owner, repo, state_=None, name=None, page=None, limit=None):
    try:
        rows = state["milestones"].where(repo_id=_repo(state, owner, repo)["id"])
        if state_ in ("open", "closed"):
            rows = [m for m in rows if m["state"] == state_]
        if _query(name):
            like = "".join([{"_": ".", "%": ".*"}.get(c, re.escape(c)) for c in _query(name).lower()])
            rows = [m for m in rows if re.search(like, m["title"].lower())]
        rows = sorted(rows, key=lambda m: (m["due_on"] or "", m["title"], m["id"]))
        return _listed(len(rows), [_milestone_view(state, m["id"]) for m in _page_if_asked(rows, page, limit)])
    except ValueError as error:
        return _refusal(error, "GET", "milestones", query=(state_, name, page, limit))


def issueGetMilestone(state, owner, repo, id):
    try:
        return _ok(_milestone_view(state, _milestone(state, _repo(state, owner, repo), id)["id"]))
    except ValueError as error:
        return _refusal(error, "GET", "milestones", id)


def issueCreateMilestone(state, owner, repo, description=None, due_on=None, state_=None, title=None):
    try:
        repo = _repo(state, owner, repo)
        _typed(str, description, state_, title)
        due = _deadline(due_on)
        id, now, closed = _next(state, "milestone"), _now(), state_ == "closed"
        state["milestones"][id] = {
            "id": id,
            "repo_id": repo["id"],
            "title": (title or "").strip(),
            "description": description or "",
            "state": "closed" if closed else "open",
            "open_issues": 0,
            "closed_issues": 0,
            "created_at": now,
            "updated_at": now,
            "closed_at": now if closed else None,
            "due_on": due,
        }
        return _ok(_milestone_view(state, id), 201)
    except ValueError as error:
        return _refusal(error, "POST", "milestones")


def issueEditMilestone(state, owner, repo, id, description=None, due_on=None, state_=None, title=None):
    try:
        repo = _repo(state, owner, repo)
        _typed(str, description, state_, title)
        due = _deadline(due_on)
        row, now = _milestone(state, repo, id), _now()
        changes = {"due_on": _end_of_day(due), "updated_at": now} | _given(
            {"description": description, "title": title.strip() if title else None}
        )
        if state_ == "closed":
            if row["state"] != "closed":
                changes = changes | {"state": "closed", "closed_at": now}
        elif state_ is not None:
            changes = changes | {"state": "open", "closed_at": None}
        _set(state, "milestones", row["id"], changes)
        return _ok(_milestone_view(state, row["id"]))
    except ValueError as error:
        return _refusal(error, "PATCH", "milestones", id)


def issueDeleteMilestone(state, owner, repo, id):
    try:
        repo = _repo(state, owner, repo)
        id = _milestone(state, repo, id)["id"]
        for issue in state["issues"].where(repo_id=repo["id"], milestone_id=id):
            _set(state, "issues", _key(issue), {"milestone_id": 0})
        del state["milestones"][id]
        _set(state, "repos", repo["id"], {"updated_at": _now()})
        return {"status": 204}
    except ValueError as error:
        return _refusal(error, "DELETE", "milestones", id)


# ---- Issues


def issueGetIssue(state, owner, repo, index):
    try:
        repo = _issue_repo(state, owner, repo, True)
        if not _has_tracker(repo):
            _missing()
        return _ok(_issue_view(state, repo, _key(_issue(state, repo, index))))
    except ValueError as error:
        return _refusal(error, "GET", "issues", index)


def issueListIssues(
    state,
    owner,
    repo,
    state_=None,
    labels=None,
    q=None,
    type=None,
    milestones=None,
    since=None,
    before=None,
    created_by=None,
    assigned_by=None,
    mentioned_by=None,
    page=None,
    limit=None,
):
    try:
        repo = _issue_repo(state, owner, repo, True)
        window = _window(since, before)
        if (type == "pulls" and not repo["has_pull_requests"]) or (type == "issues" and not _has_tracker(repo)):
            _missing()
        for name in (_query(created_by), _query(assigned_by), _query(mentioned_by)):
            if name and not _is_me(state, name):
                _missing(f"user does not exist [uid: 0, name: {name}]")
        if type == "pulls" or mentioned_by or not _has_tracker(repo):
            return _listed(0, [])
        rows = state["issues"].where(repo_id=repo["id"])
        if state_ != "all":
            rows = [i for i in rows if i["state"] == ("closed" if state_ == "closed" else "open")]
        # An absent filter splits into [""], and so selects a milestone or label whose name is empty.
        wanted = []
        for name in _query(milestones).split(","):
            row = _milestone_named(state, repo, name)
            if row is None:
                row = _owned(state, "milestones", repo, _query_int(name))
            if row is not None:
                wanted.append(row["id"])
        if wanted:
            rows = [i for i in rows if i["milestone_id"] in wanted]
        ids = [x["id"] for x in state["labels"].where(repo_id=repo["id"]) if x["name"] in _query(labels).split(",")]
        if ids:
            rows = [i for i in rows if any([n in i["label_ids"] for n in ids])]
        if assigned_by:
            rows = [i for i in rows if i["assigned"]]
        rows = _within(rows, window)
        if any([n not in i["label_ids"] for i in rows for n in ids]):
            raise Unknown("whether several labels mean any or all")
        if _query(q).strip():
            words = re.findall(r"[^\W_]+", _query(q).lower())
            for issue in rows:
                texts = [issue["title"], issue["body"], str(issue["number"])]
                texts += [c["body"] for c in state["comments"].where(repo_id=repo["id"], number=issue["number"])]
                if not words or any([w in " ".join(texts).lower() for w in words]):
                    raise Unknown("no recorded search finds anything")
            rows = []
        shown, links = _page_with_links(sorted(rows, key=lambda i: -i["number"]), page, limit)
        return _listed(len(rows), [_issue_view(state, repo, _key(i)) for i in shown], links)
    except ValueError as error:
        return _refusal(
            error,
            "GET",
            "issues",
            query=(
                state_,
                labels,
                q,
                type,
                milestones,
                since,
                before,
                created_by,
                assigned_by,
                mentioned_by,
                page,
                limit,
            ),
        )


def issueCreateIssue(
    state,
    owner,
    repo,
    assignee=None,
    assignees=None,
    body=None,
    closed=None,
    due_date=None,
    labels=None,
    milestone=None,
    ref=None,
    title=None,
):
    try:
        repo = _issue_repo(state, owner, repo)
        _not_archived(state, repo)
        _typed(str, assignee, body, ref, title)
        _typed(bool, closed)
        _typed(int, milestone)
        _typed_list(str, assignees)
        _typed_list(int, labels)
        due = _deadline(due_date)
        _required("Title", title)
        names = _assignee_names(assignee, assignees)
        for name in names:
            if not _is_me(state, name):
                _fail(422, f"Assignee does not exist: [name: user does not exist [uid: 0, name: {name}]]")
        if len(title) > 250 or not title.strip():
            raise Unknown("an overlong or blank title")
        _plain(title, body)
        ids = _chosen_labels(state, repo, labels)
        milestone = milestone if milestone and _owned(state, "milestones", repo, milestone) is not None else 0
        now, status = _now(), "closed" if closed else "open"
        key = (repo["id"], _next(state, f"index:{repo['id']}"))
        state["issues"][key] = {
            "repo_id": key[0],
            "number": key[1],
            "id": _next(state, "issue"),
            "title": title.strip(),
            "body": body or "",
            "ref": ref or "",
            "state": status,
            "comments": 0,
            "created_at": now,
            "updated_at": now,
            "closed_at": now if closed else None,
            "due_date": due,
            "label_ids": ids,
            "milestone_id": milestone,
            "assigned": bool(names),
        }
        for label in ([0] if milestone else []) + ids + ([0] if names else []) + ([0] if closed else []):
            _event(state, key, label)
        _count_in_milestone(state, milestone, status, 1, now)
        if not closed:
            _count_in_repo(state, repo["id"], 1)
        return _ok(_issue_view(state, repo, key), 201)
    except ValueError as error:
        return _refusal(error, "POST", "issues")


def issueEditIssue(
    state,
    owner,
    repo,
    index,
    assignee=None,
    assignees=None,
    body=None,
    due_date=None,
    milestone=None,
    ref=None,
    state_=None,
    title=None,
    unset_due_date=None,
):
    try:
        repo = _issue_repo(state, owner, repo)
        _typed(str, assignee, body, ref, state_, title)
        _typed(bool, unset_due_date)
        _typed(int, milestone)
        _typed_list(str, assignees)
        due = _deadline(due_date)
        issue = _issue(state, repo, index)
        if len(title or "") > 250:
            raise Unknown("an overlong title")
        _plain(title, body)
        key, now, done = _key(issue), _now(), []

        def change(fields, event=True):
            _set(state, "issues", key, fields | {"updated_at": now})
            done.append(fields)
            if event:
                _event(state, key)

        def stop(status, message):
            # The server keeps the steps that it has already taken, but an error reply here would discard them.
            # `_issue_half_edited` marks those steps as unknown. A 500 has to be answered for that to happen,
            # since an unanswered one is taken for a passing error that changed nothing.
            if done and status != 500:
                raise Unknown("refused after a part of the edit was stored")
            _fail(status, message)

        if title and title != issue["title"]:
            change({"title": title})
        if body is not None:
            change({"body": body}, False)
        if ref is not None:
            change({"ref": ref})
        if due is not None or unset_due_date is not None:
            if not unset_due_date and due is None:
                stop(400, "The due_date cannot be empty")
            due = None if unset_due_date else _end_of_day(due)
            if due != issue["due_date"]:
                change({"due_date": due})
        if assignee is not None or assignees is not None:
            names = _assignee_names(assignee, assignees)
            if not all([_is_me(state, n) for n in names]):
                stop(500, "")
            if bool(names) != issue["assigned"]:
                change({"assigned": bool(names)})
        if milestone is not None and milestone != issue["milestone_id"]:
            if milestone > 0 and _owned(state, "milestones", repo, milestone) is None:
                stop(500, "")
            milestone = max(milestone, 0)
            _count_in_milestone(state, issue["milestone_id"], issue["state"], -1, now)
            _count_in_milestone(state, milestone, issue["state"], 1, now)
            change({"milestone_id": milestone}, bool(milestone or issue["milestone_id"]))
        if state_ is not None and state_ != issue["state"]:
            if state_ not in ("open", "closed"):
                stop(412, "unknown state: " + state_)
            current = state["issues"][key]["milestone_id"]
            _count_in_milestone(state, current, issue["state"], -1, now)
            _count_in_milestone(state, current, state_, 1, now)
            _count_in_repo(state, repo["id"], 1 if state_ == "open" else -1)
            change({"state": state_, "closed_at": now if state_ == "closed" else None})
        return _ok(_issue_view(state, repo, key), 201)
    except ValueError as error:
        return _refusal(error, "PATCH", "issues", index)


def issueDelete(state, owner, repo, index):
    try:
        repo = _issue_repo(state, owner, repo)
        key = (repo["id"], _int(index))
        if key not in state["issues"]:
            if key[1] < 1:
                _unworded("an index below 1")
            _missing(f"issue does not exist [id: 0, repo_id: {key[0]}, index: {key[1]}]")
        issue = state["issues"][key]
        _count_in_milestone(state, issue["milestone_id"], issue["state"], -1, _now())
        if issue["state"] == "open":
            _count_in_repo(state, key[0], -1)
        for comment in state["comments"].where(repo_id=key[0], number=key[1]):
            del state["comments"][comment["id"]]
        for event in state["events"].known(repo_id=key[0]):
            if event["number"] == key[1]:
                del state["events"][event["id"]]
            elif not event["number"]:
                _set(state, "events", event["id"], {"sure": False})
        del state["issues"][key]
        return {"status": 204}
    except ValueError as error:
        return _refusal(error, "DELETE", "issues", index)


# ---- Comments


def issueGetComment(state, owner, repo, id):
    try:
        repo = _issue_repo(state, owner, repo)
        comment = _comment(state, repo, id)
        return {"status": 204} if comment is None else _ok(_comment_view(state, repo, comment))
    except ValueError as error:
        return _refusal(error, "GET", "issues", "comments", id)


def issueGetComments(state, owner, repo, index, since=None, before=None):
    try:
        repo = _issue_repo(state, owner, repo)
        window = _window(since, before)
        issue = _issue(state, repo, index, 500)
        rows = sorted(
            _within(state["comments"].where(repo_id=repo["id"], number=issue["number"]), window), key=lambda c: c["id"]
        )
        return _listed(len(rows), [_comment_view(state, repo, c) for c in rows])
    except ValueError as error:
        return _refusal(error, "GET", "issues", index, "comments", query=(since, before))


def issueGetRepoComments(state, owner, repo, since=None, before=None, page=None, limit=None):
    try:
        repo = _issue_repo(state, owner, repo)
        window = _window(since, before)
        rows = sorted(_within(state["comments"].where(repo_id=repo["id"]), window), key=lambda c: c["id"])
        return _listed(len(rows), [_comment_view(state, repo, c) for c in _page_if_asked(rows, page, limit)])
    except ValueError as error:
        return _refusal(error, "GET", "issues", "comments", query=(since, before, page, limit))


def issueCreateComment(state, owner, repo, index, body=None):
    try:
        repo = _issue_repo(state, owner, repo)
        _not_archived(state, repo)
        _typed(str, body)
        _required("Body", body)
        issue = _issue(state, repo, index, 500)
        _plain(body)
        id, now = _next(state, "comment"), _now()
        state["comments"][id] = {
            "id": id,
            "repo_id": repo["id"],
            "number": issue["number"],
            "body": body,
            "created_at": now,
            "updated_at": now,
        }
        _set(state, "issues", _key(issue), {"updated_at": now})
        _count_comments(state, _key(issue), 1)
        return _ok(_comment_view(state, repo, state["comments"][id]), 201)
    except ValueError as error:
        return _refusal(error, "POST", "issues", index, "comments")


def issueEditComment(state, owner, repo, id, body=None):
    try:
        repo = _issue_repo(state, owner, repo)
        _not_archived(state, repo)
        _typed(str, body)
        _required("Body", body)
        comment = _comment(state, repo, id)
        if comment is None:
            return {"status": 204}
        if body == comment["body"]:
            # Nothing is saved, and the author is never loaded.
            return _ok(_comment_view(state, repo, comment) | {"user": None})
        _plain(body)
        _set(state, "comments", comment["id"], {"body": body, "updated_at": _now()})
        return _ok(_comment_view(state, repo, state["comments"][comment["id"]]))
    except ValueError as error:
        return _refusal(error, "PATCH", "issues", "comments", id)


def issueDeleteComment(state, owner, repo, id):
    try:
        comment = _comment(state, _issue_repo(state, owner, repo), id)
        if comment is not None:
            _count_comments(state, _key(comment), -1)
            del state["comments"][comment["id"]]
        return {"status": 204}
    except ValueError as error:
        return _refusal(error, "DELETE", "issues", "comments", id)


# ---- What replies show


def _shown(reply):
    """The records in a successful reply."""
    value = reply.value
    if not isinstance(value, dict) or value.get("status", 500) >= 300 or "body" not in value:
        return []
    return value["body"] if isinstance(value["body"], list) else [value["body"]]


def _status(reply):
    return reply.value.get("status") if isinstance(reply.value, dict) else None


def _is_whole(reply, args):
    return (
        _status(reply) == 200
        and reply.value.get("headers", {}).get("X-Total-Count") == len(_shown(reply))
        and not any([args.get(k) for k in ("state", "name", "since", "before")])
    )


def _known_repo(state, args):
    for repo in state["repos"].known():
        if state["repos"].knows(repo["id"], "name") and repo["name"].lower() == str(args.get("repo")).lower():
            return repo["id"]
    return None


def _reveal(state, table, fields, row, repo_id):
    state[table].reveal_fields(row["id"], {k: row[k] for k in fields} | _given({"repo_id": repo_id}))


def _reveal_counter(state, name, last):
    state["counters"].reveal(name, {"name": name, "last": last})


@reveals("userGetCurrent")
def _user_shown(state, reply, args):
    for user in _shown(reply):
        state["me"].reveal((), user)


@reveals("userCurrentListRepos", "repoGet", "repoEdit", "createCurrentUserRepo")
def _repos_shown(state, reply, args):
    for repo in _shown(reply):
        state["repos"].reveal(repo["id"], {k: repo.get(k) for k in REPO_FIELDS})
        if _status(reply) == 201:
            _reveal_counter(state, "repo", repo["id"])
            _reveal_counter(state, f"index:{repo['id']}", 0)
    if _is_whole(reply, args):
        state["repos"].reveal_keys(sorted([r["id"] for r in _shown(reply)]))


@reveals("issueListLabels", "issueGetLabel", "issueCreateLabel", "issueEditLabel")
def _labels_shown(state, reply, args):
    repo_id = _known_repo(state, args)
    for label in _shown(reply):
        _reveal(state, "labels", LABEL_FIELDS, label, repo_id)
        if _status(reply) == 201:
            _reveal_counter(state, "label", label["id"])
    if repo_id and _is_whole(reply, args):
        state["labels"].reveal_keys(sorted([x["id"] for x in _shown(reply)]), repo_id=repo_id)


@reveals("issueGetLabels", "issueAddLabel", "issueReplaceLabels", "issueClearLabels")
def _issue_labels_shown(state, reply, args):
    repo_id = _known_repo(state, args)
    for label in _shown(reply):
        _reveal(state, "labels", LABEL_FIELDS, label, repo_id)
    if repo_id and _status(reply) in (200, 204):
        state["issues"].reveal_fields(
            (repo_id, _query_int(args["index"])), {"label_ids": sorted([x["id"] for x in _shown(reply)])}
        )


@reveals("issueGetMilestonesList", "issueGetMilestone", "issueCreateMilestone", "issueEditMilestone")
def _milestones_shown(state, reply, args):
    repo_id = _known_repo(state, args)
    for row in _shown(reply):
        _reveal(state, "milestones", MILESTONE_FIELDS, row, repo_id)
        if _status(reply) == 201:
            _reveal_counter(state, "milestone", row["id"])
    if repo_id and _is_whole(reply, args):
        state["milestones"].reveal_keys(sorted([m["id"] for m in _shown(reply)]), repo_id=repo_id)


@reveals("issueListIssues", "issueGetIssue", "issueCreateIssue", "issueEditIssue")
def _issues_shown(state, reply, args):
    for issue in _shown(reply):
        repo_id, milestone = issue["repository"]["id"], issue["milestone"]
        state["issues"].reveal(
            (repo_id, issue["number"]),
            {k: issue[k] for k in ISSUE_FIELDS}
            | {
                "repo_id": repo_id,
                "label_ids": sorted([x["id"] for x in issue["labels"]]),
                "milestone_id": milestone["id"] if milestone else 0,
                "assigned": bool(issue["assignees"]),
            },
        )
        for label in issue["labels"]:
            _reveal(state, "labels", LABEL_FIELDS, label, repo_id)
        if milestone:
            _reveal(state, "milestones", MILESTONE_FIELDS, milestone, repo_id)
        if _status(reply) == 201 and "index" not in args:
            _reveal_counter(state, "issue", issue["id"])
            _reveal_counter(state, f"index:{repo_id}", issue["number"])


@reveals("issueGetRepoComments", "issueGetComments", "issueGetComment", "issueCreateComment", "issueEditComment")
def _comments_shown(state, reply, args):
    repo_id = _known_repo(state, args)
    for comment in _shown(reply):
        number = int(comment["issue_url"].split("/")[-1])
        _reveal(state, "comments", COMMENT_FIELDS + ["number"], comment | {"number": number}, repo_id)
        if _status(reply) == 201:
            _reveal_counter(state, "comment", comment["id"])
    if repo_id and "index" not in args and _is_whole(reply, args):
        state["comments"].reveal_keys([c["id"] for c in _shown(reply)], repo_id=repo_id)


@reveals("issueEditIssue")
def _issue_half_edited(state, reply, args):
    # The steps before the failing one were stored.
    if _status(reply) in (400, 412, 500):
        bad_assignee = any([n and not _is_me(state, n) for n in [args.get("assignee")] + (args.get("assignees") or [])])
        unreached = ["state"] if _status(reply) == 412 else ["state", "milestone"]
        if bad_assignee or _status(reply) == 400:
            unreached += ["assignee", "assignees"]
        if _status(reply) == 400:
            unreached += ["due_date", "unset_due_date"]
        _issue_edited(state, {k: v for k, v in args.items() if k not in unreached})


@reveals("repoEdit")
def _repo_half_edited(state, reply, args):
    # A refusal that comes after the form's validation ("[Field]: Rule") may follow steps that were stored.
    if _status(reply) in (422, 500) and not str(reply.value.get("body", {}).get("message")).startswith("["):
        _repo_edited(state, args)


@reveals("createCurrentUserRepo")
def _repo_half_created(state, reply, args):
    if _status(reply) == 500:
        _forget_counter(state, "repo")


@reveals("issueDelete")
def _issue_gone(state, reply, args):
    repo_id = _known_repo(state, args)
    if repo_id and _status(reply) == 204:
        state["issues"].reveal_missing((repo_id, _query_int(args["index"])))


# ---- What an unanswered write may have changed


def _forget_issue(state, args, *fields):
    repo_id = _known_repo(state, args)
    if repo_id:
        state["issues"].forget((repo_id, _query_int(args.get("index"))), *fields)


def _forget_counter(state, *names):
    for name in names:
        state["counters"].forget(name, "last")


def _forget_events(state):
    _forget_counter(state, "comment")
    state["events"].may_grow()


def _forget_open_count(state, args):
    repo_id = _known_repo(state, args)
    if repo_id:
        state["repos"].forget(repo_id, "open_issues_count")


def _forget_next(state, table, counter, repo_id=None):
    """A new record takes the counter's next number, so no other key is in doubt."""
    if state["counters"].knows(counter, "last"):
        number = state["counters"][counter]["last"] + 1
        state[table].forget(number if repo_id is None else (repo_id, number))
    else:
        state[table].may_grow()
    _forget_counter(state, counter)


COUNTS = ["open_issues", "closed_issues", "updated_at"]


@touches("createCurrentUserRepo")
def _repo_created(state, args):
    _forget_next(state, "repos", "repo")
    state["counters"].may_grow()
    if args.get("issue_labels") in ("Default", "Advanced"):
        state["labels"].may_grow()
        _forget_counter(state, "label")


@touches("repoEdit")
def _repo_edited(state, args):
    repo_id = _known_repo(state, args)
    if repo_id:
        state["repos"].forget(repo_id, *[k for k in REPO_FIELDS if k != "id" and (k != "name" or "name" in args)])
    else:
        state["repos"].forget_all(*REPO_FIELDS[1:])
    if "name" in args:
        state["redirects"].may_grow()


@touches("repoDelete")
def _repo_deleted(state, args):
    repo_id = _known_repo(state, args)
    if repo_id:
        state["repos"].forget(repo_id)
        for table in ("labels", "milestones", "comments", "events"):
            for row in state[table].known(repo_id=repo_id):
                state[table].forget(row["id"])


@touches("issueCreateLabel")
def _label_created(state, args):
    _forget_next(state, "labels", "label")


@touches("issueEditLabel")
def _label_edited(state, args):
    state["labels"].forget(_query_int(args.get("id")), "is_archived", *[k for k in LABEL_FIELDS[1:] if k in args])


@touches("issueDeleteLabel")
def _label_deleted(state, args):
    id = _query_int(args.get("id"))
    state["labels"].forget(id)
    state["issues"].forget_all("label_ids")
    state["events"].forget_all("sure")


@touches("issueAddLabel", "issueReplaceLabels", "issueRemoveLabel", "issueClearLabels")
def _issue_labelled(state, args):
    _forget_issue(state, args, "label_ids", "updated_at")
    _forget_events(state)


@touches("issueCreateMilestone")
def _milestone_created(state, args):
    _forget_next(state, "milestones", "milestone")


@touches("issueEditMilestone")
def _milestone_edited(state, args):
    fields = ["due_on", "updated_at", "closed_at"] + [k for k in ("title", "description", "state") if k in args]
    if _query_int(args.get("id")):
        state["milestones"].forget(_query_int(args["id"]), *fields)
    else:
        state["milestones"].forget_all(*fields)


@touches("issueDeleteMilestone")
def _milestone_deleted(state, args):
    if _query_int(args.get("id")):
        state["milestones"].forget(_query_int(args["id"]))
    else:
        state["milestones"].forget_all()
    state["issues"].forget_all("milestone_id")
    state["repos"].forget_all("updated_at")


@touches("issueCreateIssue")
def _issue_created(state, args):
    repo_id = _known_repo(state, args)
    _forget_next(state, "issues", f"index:{repo_id}", repo_id)
    _forget_counter(state, "issue")
    _forget_events(state)
    _forget_open_count(state, args)
    if _query_int(args.get("milestone")) > 0:
        state["milestones"].forget(_query_int(args["milestone"]), *COUNTS)


@touches("issueEditIssue")
def _issue_edited(state, args):
    effects = {
        "title": ["title"],
        "body": ["body"],
        "ref": ["ref"],
        "due_date": ["due_date"],
        "unset_due_date": ["due_date"],
        "assignee": ["assigned"],
        "assignees": ["assigned"],
        "milestone": ["milestone_id"],
        "state": ["state", "closed_at"],
    }
    fields = [f for k in args for f in effects.get(k, [])]
    if fields:
        _forget_issue(state, args, "updated_at", *fields)
    # A new body leaves no timeline event, unless it refers to another issue.
    if any([f != "body" for f in fields]) or re.search(r"[#!]\d", str(args.get("body"))):
        _forget_events(state)
    if "state" in args:
        _forget_open_count(state, args)
    if "state" in args or "milestone" in args:
        state["milestones"].forget_all(*COUNTS)


@touches("issueDelete")
def _issue_deleted(state, args):
    _forget_issue(state, args)
    _forget_open_count(state, args)
    state["milestones"].forget_all(*COUNTS)
    state["comments"].forget_all()
    state["events"].forget_all("sure")


@touches("issueCreateComment")
def _comment_created(state, args):
    _forget_next(state, "comments", "comment")
    _forget_issue(state, args, "comments", "updated_at")


@touches("issueEditComment")
def _comment_edited(state, args):
    state["comments"].forget(_query_int(args.get("id")), "body", "updated_at")
    if re.search(r"[#!]\d", str(args.get("body"))):
        _forget_events(state)


@touches("issueDeleteComment")
def _comment_deleted(state, args):
    state["comments"].forget(_query_int(args.get("id")))
    state["issues"].forget_all("comments")
