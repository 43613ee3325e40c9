"""The part of Gitea's API that the benchmark covers, by operationId."""

import json
from pathlib import Path

OPERATIONS = """
    userGetCurrent userCurrentListRepos createCurrentUserRepo repoGet repoEdit repoDelete
    issueListIssues issueCreateIssue issueGetIssue issueEditIssue issueDelete
    issueGetComments issueGetRepoComments issueCreateComment issueGetComment issueEditComment issueDeleteComment
    issueListLabels issueCreateLabel issueGetLabel issueEditLabel issueDeleteLabel
    issueGetLabels issueAddLabel issueReplaceLabels issueRemoveLabel issueClearLabels
    issueGetMilestonesList issueCreateMilestone issueGetMilestone issueEditMilestone issueDeleteMilestone
""".split()


def write_covered_part(specification: Path, output: Path) -> Path:
    """Copies Gitea's OpenAPI file without its other operations."""
    document = json.loads(specification.read_text())
    paths = {}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            if operation["operationId"] in OPERATIONS:
                paths.setdefault(path, {})[method] = operation
    output.write_text(json.dumps(document | {"paths": paths}))
    return output
