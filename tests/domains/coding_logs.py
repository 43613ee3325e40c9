"""Small made-up logs of coding agents, and a way to step through a world that is built from them."""

from nextstate import Action, Observation, Scenario, Trajectory, Turn
from nextstate.domains.base import Episode
from nextstate.domains.shell import DOMAINS
from nextstate.state.facts import RecordedFacts

SWE = next(domain for domain in DOMAINS if domain.name == "swe")


def turn(tool, reply, is_error=False, **arguments):
    return Turn(Action(tool, arguments), Observation(reply, is_error=is_error))


def learn(*runs, state=None):
    return SWE.learn([Trajectory(tuple(turns), domain="swe") for turns in runs], [], state or {})


class Steps:
    """Calling it takes a step and returns the reply, or None if code does not answer."""

    def __init__(self, spec, files=None, *, root="/repo", invent=False):
        state = ({} if files is None else {"files": files}) | ({"root": root} if root else {})
        self.tracker = SWE.trackers(spec, state)(Episode(RecordedFacts(), Scenario(state=state), invent=invent))

    def __call__(self, tool, **arguments):
        action = Action(tool, arguments)
        self.reply = self.tracker.recall(action)
        if self.reply is None:
            self.tracker.commit_unanswered(action)
            return None
        self.tracker.commit(action, self.reply)
        return self.reply.text

    def sees(self, real_turn):
        self.tracker.commit(real_turn.action, real_turn.observation)

    def file(self, name):
        """Returns the file's text, or None if it is absent or not known."""
        return getattr(self.tracker.machine.files.get(self.tracker.machine.locate(name)), "text", None)
