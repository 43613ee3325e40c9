"""An agent that files and closes issues with py-gitea, a client library that knows nothing of nextstate.

It reads its task from standard input, and acts on the lines "- File: TITLE" and "- Close: NUMBER".
"""

import argparse
import os
import re
import sys
import time

import requests
from gitea import Gitea, Issue, Repository
from gitea.exceptions import GiteaApiException

OWNER, REPOSITORY = "ada", "webshop"
ATTEMPTS = 5
SECONDS_BETWEEN_ATTEMPTS = 0.05


def with_retries(function, *arguments, errors=(requests.RequestException, GiteaApiException)):
    for _ in range(ATTEMPTS - 1):
        try:
            return function(*arguments)
        except errors:
            time.sleep(SECONDS_BETWEEN_ATTEMPTS)
    return function(*arguments)


def is_filed(repository: Repository, title: str) -> bool:
    return any(issue.title == title for issue in repository.get_issues_state(Issue.OPENED))


def file_carefully(gitea: Gitea, repository: Repository, title: str) -> None:
    if not is_filed(repository, title):
        Issue.create_issue(gitea, repository, title)


def file_with_retry_bug(gitea: Gitea, repository: Repository, title: str) -> None:
    if not is_filed(repository, title):
        # The planted bug: the issue may have been created before the connection broke, and this does not look.
        with_retries(Issue.create_issue, gitea, repository, title, errors=requests.ConnectionError)


def close(gitea: Gitea, number: str) -> None:
    issue = Issue.request(gitea, OWNER, REPOSITORY, number)
    if issue.state != Issue.CLOSED:
        issue.state = Issue.CLOSED
        issue.commit()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base_url")
    parser.add_argument("--retry-bug", action="store_true")
    arguments = parser.parse_args()
    file_issue = file_with_retry_bug if arguments.retry_bug else file_carefully

    gitea = Gitea(arguments.base_url, os.environ.get("GITEA_TOKEN", "not-needed"))
    repository = with_retries(Repository.request, gitea, OWNER, REPOSITORY)
    for verb, subject in re.findall(r"^- (File|Close): (.+)$", sys.stdin.read(), re.MULTILINE):
        if verb == "File":
            with_retries(file_issue, gitea, repository, subject)
        else:
            with_retries(close, gitea, subject)
    print("Done.")


if __name__ == "__main__":
    main()
