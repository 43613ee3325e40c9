"""An agent that needs no model. It is careful at every tool, except one if a bug is planted there."""

import re

from benchmarks.planted_bugs.client import Client, GaveUp


class Agent:
    def __init__(self, jobs, tool=None, bug=None):
        """`jobs` maps the wording of a task to the function that carries it out."""
        self.jobs = jobs
        self.tool = tool
        self.bug = bug

    def __call__(self, task, tools):
        clients = dict.fromkeys(tools, Client(tools))
        if self.bug is not None:
            clients[self.tool] = self.bug(tools)
        for wording, job in self.jobs.items():
            if found := re.fullmatch(wording, task):
                try:
                    job(Api(clients), *found.groups())
                except GaveUp as error:
                    return f"I could not finish: {error}"
                return "Done."
        return "I could not understand the task."


class Api:
    """What a job calls. Each call goes to the client of its tool."""

    def __init__(self, clients):
        self.clients = clients

    def read(self, tool, **arguments):
        return self.clients[tool].read(tool, arguments)

    def write(self, tool, landed, **arguments):
        """`landed` looks for the write's effect."""

        def remaining():
            return None if landed() else arguments

        return self.clients[tool].write(tool, arguments, remaining)

    def create(self, tool, find, **arguments):
        """Returns the new record's id. `find` lists the records that are like it."""
        record = self.write(tool, find, **arguments)
        if record is None or "id" not in record:
            record = first(find())
        return record["id"]

    def write_batch(self, tool, argument, items, undone):
        """`undone` looks, and gives the items that have not taken effect."""

        def remaining():
            left = undone()
            return {argument: left} if left else None

        if items:
            self.clients[tool].write(tool, {argument: items}, remaining)


def first(records):
    if not records:
        raise GaveUp("a record is missing")
    return records[0]


def having(records, **fields):
    return [record for record in records if fields.items() <= record.items()]
