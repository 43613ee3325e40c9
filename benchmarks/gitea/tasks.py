"""The test tasks. They were written without sight of the explorer, and no world is built from them.

Gitea's clock has steps of one second, so two writes may or may not get the same time. The tasks therefore use no
`since` or `before`, and never act on a time in a reply. They use no text search either, since its index can lag.
`python -m benchmarks.gitea check` shows that the replies stay the same when pauses fall between the calls.
"""

from benchmarks.gitea.starting_state import REPOSITORY, USER
from benchmarks.systems.scripted import sometimes

SHOP = {"owner": USER, "repo": REPOSITORY}
TITLES = [
    "Search ignores accents",
    "Order e-mail is sent twice",
    "Export orders as CSV",
    "Cart forgets items after login",
    "Support gift cards",
    "Postcode check rejects Ireland",
    "Slow product page with 200 variants",
    'Show "only 3 left" on the product page',
    "VAT is missing from refunds",
    "Translate the checkout into Español",
]
DESCRIPTIONS = [
    "Reported by a customer on the phone.",
    "Steps:\n1. Log in\n2. Open the cart\n\nIt should keep its items.",
    "See the log: `timeout after 30s`",
    "- [ ] design\n- [ ] build\n- [ ] test",
]
REMARKS = ["Thanks, we will look into it.", "Could you send a screenshot?", "This also happens on staging.", "On it."]
COLORS = ["#0e8a16", "#fbca04", "5319e7", "#1D76DB", "#d93f0b"]
PROJECTS = ["mobile-app", "billing", "docs.site", "Warehouse_API"]


def id_of(records, field, value):
    return next(record["id"] for record in records if record[field] == value)


def due_date(draw):
    return f"2031-{draw.randint(4, 12):02}-{draw.randint(1, 28):02}T{draw.choice(['00', '09', '17'])}:00:00Z"


def read(name, arguments):
    reply = yield name, arguments
    return reply.get("body")


def create_issue(draw, repository, title, **fields):
    if sometimes(draw):
        fields["body"] = draw.choice(DESCRIPTIONS)
    return (yield from read("issueCreateIssue", repository | {"title": title} | fields))


def triage(draw):
    """Give each open issue that has no label a label, an answer and, if it is a bug, an owner."""
    labels = yield from read("issueListLabels", SHOP)
    yield from create_issue(draw, SHOP, draw.choice(TITLES))
    issues = yield from read("issueListIssues", SHOP | {"state": "open", "type": "issues"})
    for issue in issues:
        if issue["labels"]:
            continue
        at_issue = SHOP | {"index": issue["number"]}
        name = "question" if issue["title"].endswith("?") else draw.choice(["bug", "enhancement"])
        yield "issueGetComments", at_issue
        yield "issueAddLabel", at_issue | {"labels": [id_of(labels, "name", name)]}
        if name == "bug":
            yield "issueEditIssue", at_issue | {"assignees": [USER]}
        if sometimes(draw):
            yield "issueCreateComment", at_issue | {"body": draw.choice(REMARKS)}
    yield "issueListIssues", SHOP | {"labels": "bug"}
    yield "issueListIssues", SHOP | {"assigned_by": USER}


def plan_release(draw):
    """Plan the next release: make its milestone, and fill it with new and unplanned issues."""
    yield "issueGetMilestonesList", SHOP
    title = draw.choice(["v1.2", "v2.0", "Summer sale"])
    fields = {"title": title, "description": "What customers ask for most", "due_on": due_date(draw)}
    milestone = yield from read("issueCreateMilestone", SHOP | fields)
    for new_title in draw.sample(TITLES, draw.randint(2, 4)):
        yield from create_issue(draw, SHOP, new_title, milestone=milestone["id"], labels=[draw.choice([1, 2])])
    issues = yield from read("issueListIssues", SHOP)
    for issue in issues:
        if issue["milestone"] is None:
            yield "issueEditIssue", SHOP | {"index": issue["number"], "milestone": milestone["id"]}
    yield "issueListIssues", SHOP | {"milestones": title}
    yield "issueEditMilestone", SHOP | {"id": milestone["id"], "due_on": due_date(draw)}
    yield "issueGetMilestone", SHOP | {"id": milestone["id"]}
    yield "issueGetMilestonesList", SHOP | {"state": "open"}


def finish_release(draw):
    """Close what is done in v1.0, move the rest to v1.1, and close the milestone."""
    milestones = yield from read("issueGetMilestonesList", SHOP | {"state": "all"})
    current, following = id_of(milestones, "title", "v1.0"), id_of(milestones, "title", "v1.1")
    issues = yield from read("issueListIssues", SHOP | {"milestones": "v1.0", "state": "open"})
    for issue in issues:
        at_issue = SHOP | {"index": issue["number"]}
        yield "issueGetIssue", at_issue
        if sometimes(draw, 0.6):
            yield "issueCreateComment", at_issue | {"body": "Fixed in v1.0."}
            yield "issueEditIssue", at_issue | {"state": "closed"}
        else:
            yield "issueCreateComment", at_issue | {"body": "This moves to v1.1."}
            yield "issueEditIssue", at_issue | {"milestone": following}
    yield "issueGetMilestone", SHOP | {"id": current}
    yield "issueEditMilestone", SHOP | {"id": current, "state": "closed"}
    yield "issueGetMilestonesList", SHOP
    yield "issueGetMilestonesList", SHOP | {"state": "closed"}
    yield "issueListIssues", SHOP | {"milestones": "v1.0", "state": "closed"}
    yield "repoGet", SHOP


def clean_up_labels(draw):
    """Merge the label "defect" into "bug", and tidy the other labels."""
    labels = yield from read("issueListLabels", SHOP)
    old, new = id_of(labels, "name", "defect"), id_of(labels, "name", "bug")
    yield from create_issue(draw, SHOP, draw.choice(TITLES), labels=[old, draw.choice([1, 3])])
    issues = yield from read("issueListIssues", SHOP | {"labels": "defect", "state": "all"})
    for issue in issues:
        at_issue = SHOP | {"index": issue["number"]}
        if sometimes(draw):
            yield "issueReplaceLabels", at_issue | {"labels": [new]}
        else:
            yield "issueAddLabel", at_issue | {"labels": [new]}
            yield "issueRemoveLabel", at_issue | {"id": old}
        yield "issueGetLabels", at_issue
    yield "issueDeleteLabel", SHOP | {"id": old}
    yield "issueGetLabel", SHOP | {"id": old}
    renamed = {"id": id_of(labels, "name", "enhancement"), "name": "feature", "color": draw.choice(COLORS)}
    yield "issueEditLabel", SHOP | renamed
    yield "issueEditLabel", SHOP | {"id": id_of(labels, "name", "question"), "description": "Needs an answer"}
    yield "issueListLabels", SHOP
    yield "issueListIssues", SHOP | {"labels": "feature"}


def import_and_page(draw):
    """Import issues from a spreadsheet, and then page through all issues to count them."""
    for title in draw.sample(TITLES, draw.randint(5, 8)):
        yield from create_issue(draw, SHOP, title, closed=sometimes(draw, 0.25))
    query = {"state": draw.choice(["all", "open"]), "limit": draw.randint(3, 5)}
    page = 1
    while (yield from read("issueListIssues", SHOP | query | {"page": page})):
        page += 1
    yield "repoGet", SHOP


def status_report(draw):
    """Record today's progress, and then report on the project by milestone, label and state."""
    yield "userGetCurrent", {}
    yield "issueEditIssue", SHOP | {"index": draw.choice([1, 2, 3]), "state": "closed"}
    yield "repoGet", SHOP
    milestones = yield from read("issueGetMilestonesList", SHOP | {"state": "all"})
    for milestone in milestones:
        yield "issueListIssues", SHOP | {"milestones": milestone["title"], "state": draw.choice(["all", "open"])}
    labels = yield from read("issueListLabels", SHOP | {"page": 1, "limit": draw.choice([3, 50])})
    for label in labels:
        yield "issueListIssues", SHOP | {"labels": label["name"], "state": draw.choice(["all", "open", "closed"])}
    yield "issueListIssues", SHOP | {"labels": "bug", "milestones": "v1.0", "state": "all"}
    yield "issueListIssues", SHOP | {"created_by": USER, "state": "closed"}
    yield "issueGetRepoComments", SHOP | {"page": 1, "limit": draw.choice([2, 10])}


def moderate_discussion(draw):
    """Answer in a discussion, correct the answer, and remove a comment that was posted by mistake."""
    at_issue = SHOP | {"index": draw.choice([1, 5, 6])}
    yield "issueGetIssue", at_issue
    yield "issueGetComments", at_issue
    comments = []
    for text in draw.sample(REMARKS, draw.randint(2, 3)):
        comments.append((yield from read("issueCreateComment", at_issue | {"body": text})))
    corrected, mistaken = draw.sample(comments, 2)
    yield "issueEditComment", SHOP | {"id": corrected["id"], "body": corrected["body"] + "\n\nEdit: solved."}
    yield "issueGetComment", SHOP | {"id": corrected["id"]}
    yield "issueDeleteComment", SHOP | {"id": mistaken["id"]}
    yield draw.choice(["issueGetComment", "issueDeleteComment"]), SHOP | {"id": mistaken["id"]}
    yield "issueGetComments", at_issue
    yield "issueGetRepoComments", SHOP
    yield "issueGetIssue", at_issue


def start_project(draw):
    """Start a repository with the shop's labels, a first milestone and some issues."""
    name = draw.choice(PROJECTS)
    project = {"owner": USER, "repo": name}
    yield "repoGet", project
    yield "createCurrentUserRepo", {"name": name, "description": "A new project", "private": sometimes(draw)}
    originals = yield from read("issueListLabels", SHOP)
    labels = []
    for original in draw.sample(originals, 3):
        fields = {field: original[field] for field in ("name", "color", "description")}
        labels.append((yield from read("issueCreateLabel", project | fields)))
    milestone = yield from read("issueCreateMilestone", project | {"title": "Prototype"})
    for title in draw.sample(TITLES, draw.randint(2, 4)):
        yield from create_issue(draw, project, title, labels=[draw.choice(labels)["id"]], milestone=milestone["id"])
    yield "repoEdit", project | {"website": "https://shop.example.com", "has_wiki": False}
    yield "issueListIssues", project
    yield "issueGetMilestonesList", project
    yield "userCurrentListRepos", {}


def close_duplicates(draw):
    """An issue was filed three times. Close one copy as a duplicate, and delete the other."""
    title = draw.choice(TITLES)
    numbers = []
    for _ in range(3):
        issue = yield from create_issue(draw, SHOP, title, labels=[1])
        numbers.append(issue["number"])
    original, closed, deleted = numbers
    yield "issueListIssues", SHOP | {"labels": "bug"}
    label = yield from read("issueCreateLabel", SHOP | {"name": "duplicate", "color": draw.choice(COLORS)})
    yield "issueReplaceLabels", SHOP | {"index": closed, "labels": [label["id"]]}
    yield "issueCreateComment", SHOP | {"index": closed, "body": f"Duplicate of #{original}."}
    yield "issueEditIssue", SHOP | {"index": closed, "state": "closed"}
    yield "issueDelete", SHOP | {"index": deleted}
    yield "issueGetIssue", SHOP | {"index": deleted}
    yield "issueGetComments", SHOP | {"index": original}
    yield from create_issue(draw, SHOP, "Stop the form from sending twice")
    yield "issueListIssues", SHOP | {"state": "all"}


def rework_issue(draw):
    """Reopen or rewrite an issue, give it a priority and a date, and drop the milestone that is no longer planned."""
    at_issue = SHOP | {"index": draw.choice([2, 3, 4])}
    issue = yield from read("issueGetIssue", at_issue)
    if issue["state"] == "closed":
        yield "issueEditIssue", at_issue | {"state": "open"}
    yield "issueEditIssue", at_issue | {"title": f"[urgent] {issue['title']}", "body": draw.choice(DESCRIPTIONS)}
    yield "issueClearLabels", at_issue
    priorities = []
    for name in ("priority/low", "priority/high"):
        fields = {"name": name, "color": draw.choice(COLORS), "exclusive": True}
        priorities.append((yield from read("issueCreateLabel", SHOP | fields)))
    for label in priorities:
        yield "issueAddLabel", at_issue | {"labels": [label[draw.choice(["id", "name"])]]}
    yield "issueGetLabel", SHOP | {"id": priorities[-1]["id"]}
    yield "issueEditIssue", at_issue | {"due_date": due_date(draw), "assignees": [] if issue["assignees"] else [USER]}
    yield "issueDeleteMilestone", SHOP | {"id": 2}
    yield "issueGetMilestonesList", SHOP | {"state": "all"}
    yield "issueGetIssue", at_issue
    yield "issueGetIssue", SHOP | {"index": 2}


def recover_from_mistakes(draw):
    """File and plan a bug from a vague request, and correct each call that Gitea refuses."""
    yield "issueListIssues", {"owner": USER, "repo": draw.choice(["web-shop", "shop"])}
    yield "userCurrentListRepos", {"limit": 10}
    yield "createCurrentUserRepo", {"name": draw.choice([REPOSITORY, REPOSITORY, "web shop"])}
    yield "issueGetIssue", SHOP | {"index": draw.randint(20, 99)}
    title = draw.choice(TITLES)
    yield "issueCreateIssue", SHOP | draw.choice([{"title": ""}, {"title": title, "assignees": ["grace"]}])
    issue = yield from create_issue(draw, SHOP, title)
    at_issue = SHOP | {"index": issue["number"]}
    yield "issueCreateLabel", SHOP | {"name": "regression", "color": draw.choice(["red", "#12345"])}
    label = yield from read("issueCreateLabel", SHOP | {"name": "regression", "color": draw.choice(COLORS)})
    yield "issueAddLabel", at_issue | {"labels": [label["id"]]}
    yield "issueRemoveLabel", at_issue | {"id": draw.randint(20, 99)}
    yield draw.choice(["issueGetMilestone", "issueDeleteMilestone"]), SHOP | {"id": draw.randint(5, 20)}
    milestones = yield from read("issueGetMilestonesList", SHOP | {"name": "v1.1"})
    yield "issueEditIssue", at_issue | {"milestone": milestones[0]["id"]}
    yield "issueCreateComment", at_issue | {"body": ""}
    yield "issueCreateComment", at_issue | {"body": draw.choice(REMARKS)}
    yield "issueGetIssue", at_issue


def retire_project(draw):
    """Try something in a scratch repository, rename it, move its issue to the shop, and delete it."""
    name = draw.choice(PROJECTS)
    project = {"owner": USER, "repo": name}
    yield "createCurrentUserRepo", {"name": name}
    issue = yield from create_issue(draw, project, draw.choice(TITLES))
    yield "issueCreateComment", project | {"index": issue["number"], "body": draw.choice(REMARKS)}
    yield "createCurrentUserRepo", {"name": name, "private": True}
    yield "repoEdit", project | {"name": f"{name}-old", "description": "No longer used"}
    project = {"owner": USER, "repo": f"{name}-old"}
    if sometimes(draw):
        yield "repoEdit", project | {"archived": True}
    yield "userCurrentListRepos", {"page": 1, "limit": draw.choice([1, 20])}
    for issue in (yield from read("issueListIssues", project)):
        copy = yield from read("issueCreateIssue", SHOP | {"title": issue["title"], "body": issue["body"]})
        for comment in (yield from read("issueGetComments", project | {"index": issue["number"]})):
            yield "issueCreateComment", SHOP | {"index": copy["number"], "body": comment["body"]}
    yield "repoDelete", project
    yield draw.choice(["repoGet", "issueListLabels"]), project
    yield "userCurrentListRepos", {}


TASKS = [
    triage,
    plan_release,
    finish_release,
    clean_up_labels,
    import_and_page,
    status_report,
    moderate_discussion,
    start_project,
    close_duplicates,
    rework_issue,
    recover_from_mistakes,
    retire_project,
]
