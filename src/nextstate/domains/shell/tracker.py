"""What the trackers of the terminal and of the coding tools share.

A reply is computed from the known machine where that is possible. A gap in it is filled from this episode or from a
recording that had the same history of changes, or else by the world model.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from nextstate.core.faults import Fault
from nextstate.core.types import Action, Json, Observation
from nextstate.core.values import canonical, digest
from nextstate.domains.base import AsksForParts, HasSources, Question
from nextstate.domains.shell import questions
from nextstate.domains.shell.bash.attempt import (
    UNKNOWN_TEXT,
    Call,
    Gap,
    PathGap,
    ProgramGap,
    ProgramResult,
    Result,
    Setting,
)
from nextstate.domains.shell.bash.programs import plain_words
from nextstate.domains.shell.bash.run import Run
from nextstate.domains.shell.conditions import path_of
from nextstate.domains.shell.evidence import Seen, weigh, with_listing
from nextstate.domains.shell.files import ABSENT, UNSEEN, File, Folder, Unknown, absolute, text_file, with_folder
from nextstate.domains.shell.machine import FOLDERS_OF_ANY_MACHINE, Machine, Shell
from nextstate.domains.shell.recordings import Kinship, witness_other_files
from nextstate.domains.shell.repository import Repository
from nextstate.domains.shell.spec import ShellSpec
from nextstate.domains.simple import SimpleTracker
from nextstate.state.records import Undetermined

_MOST_PARTS = 4
"""An action with more gaps than this is given to the model whole, in one call."""
_VARIES = frozenset("date free mktemp ps shuf top uptime uuidgen".split())
"""Programs whose output differs from one run to the next, in the same state."""


@dataclass(frozen=True)
class FileContents:
    """`files[path]` in an expression: the file's text, or None where there is no such file."""

    files: Folder
    root: str

    def part(self, name: str) -> str | None:
        node = self.files.get(self.files.resolve(absolute(self.root, name)))
        if isinstance(node, Unknown) or (isinstance(node, File) and node.content is None):
            raise Undetermined
        return node.text if isinstance(node, File) else None


class Plan(NamedTuple):
    """The runs that an action is made of, with every gap filled that this episode or a recording can fill."""

    action: Action
    start: Machine
    runs: Sequence[Run]
    reply: Observation | None
    recalled: Sequence[tuple[str, str, dict[str, Json]]] = ()
    """The recorded facts that were used, each with its topic and key."""

    @property
    def gaps(self) -> list[Gap]:
        """The gaps from the first run whose output is not known, provided that gaps are why."""
        unknown = [run.gaps for run in self.runs if run.output is None]
        return [gap for gaps in unknown for gap in gaps] if unknown and unknown[0] else []


@dataclass
class ShellTracker(SimpleTracker, AsksForParts, HasSources):
    spec: ShellSpec
    repository: Repository = field(default_factory=Repository)
    machine: Machine = field(default_factory=Machine)
    first_files: Folder = field(default_factory=Folder)
    history: str = ""
    """A digest of the start, and of every action since that may have changed anything."""
    kinship: Kinship = field(default_factory=Kinship)
    replies: Mapping[str, Observation] = field(default_factory=dict)
    """The replies that were not computed, for an action that is repeated in the same state."""
    results: Mapping[str, ProgramResult] = field(default_factory=dict)
    """The same for programs."""
    last_replies: Mapping[tuple[str, ...], str] = field(default_factory=dict)
    """By its words, the reply to the last action that ran a program, in whatever state."""
    invented: tuple[ProgramResult | PathGap, ...] = ()
    """The parts that the model has given for the current action."""
    _plan: Plan | None = None

    @abstractmethod
    def runs_of(self, action: Action, machine: Machine, setting: Setting) -> Sequence[Run]:
        """Tries the action on a machine, without changing the tracker."""

    @abstractmethod
    def reply_to(self, action: Action, runs: Sequence[Run]) -> Observation | None:
        """Returns the reply that the runs lead to, or None if it is not known."""

    @abstractmethod
    def follow(self, action: Action, observation: Observation | None) -> None:
        """Updates the machine with a reply that was not computed, or with none. It calls `take_in` for each run."""

    @abstractmethod
    def may_change(self, action: Action) -> bool: ...

    def begin_in(self, root: str, machine: Machine) -> None:
        """Sets up the machine for an episode that starts in the folder `root`."""
        files = machine.files
        for folder in filter(None, [*FOLDERS_OF_ANY_MACHINE, *self.spec.read_only, machine.home]):
            files = with_folder(files, folder)
        files = with_folder(files, root) if self.repository.files is None else files.put(root, self.repository.files)
        harmless = frozenset(self.spec.harmless)
        machine = replace(
            machine, files=files, shell=Shell(root), root=root, git=self.repository.git, harmless=harmless
        )
        self.machine = replace(machine, clock=self.episode.scenario.clock or machine.clock)
        self.first_files = files
        self.history = digest(self.start)
        scenario = self.episode.scenario
        is_worlds_own = not ("files" in scenario.state or scenario.state_files)
        identity = self.repository.identity
        worlds_identity = identity if is_worlds_own else self.spec.repository
        self.kinship = Kinship.at_start(
            self.recorded_facts, identity=identity, worlds_identity=worlds_identity, start=self.start
        )
        self.set_conditions(())

    def set_conditions(self, conditions: Sequence[Fault]) -> None:
        rules = [*self.spec.standing_conditions, *conditions]
        files, root = self.machine.files, self.machine.root
        for rule in rules:
            if files.get(path_of(rule, root)) is ABSENT:
                files = files.put(path_of(rule, root), Folder())
        changed = self.machine.conditions.changed_to(rules, files, root)
        if files is not self.machine.files or changed != self.machine.conditions:
            self.machine = replace(self.machine, files=files, conditions=changed)

    def visible_state(self) -> dict[str, Json]:
        return {"files": FileContents(self.machine.files, self.machine.root)}

    # Predicting

    def plan(self, action: Action) -> Plan:
        """Predicting and committing a step need the same plan, so the latest is kept."""
        if self._plan is None or self._plan.start is not self.machine or self._plan.action != action:
            self._plan = self._new_plan(action)
        return self._plan

    def _new_plan(self, action: Action) -> Plan:
        machine = self.machine
        programs: list[ProgramResult] = []
        may_choose = self.episode.invent or bool(self.invented)
        given = [part for part in self.invented if isinstance(part, ProgramResult)]
        recalled: list[tuple[str, str, dict[str, Json]]] = []
        while True:
            runs = self.runs_of(action, machine, Setting(may_choose=may_choose, programs=tuple(programs)))
            plan = Plan(action, self.machine, runs, self.reply_to(action, runs), recalled)
            gap = next(iter(plan.gaps), None)
            if gap is None:
                return plan
            is_hindered = any(run.hit_condition for run in runs)
            topic, key = self._fact_for(action, gap, len(programs))
            if isinstance(gap, ProgramGap) and key in self.results and not is_hindered:
                programs.append(self.results[key])
            elif key and not is_hindered and (values := self.kinship.recall(self.recorded_facts, topic, key)):
                if isinstance(gap, PathGap) and "text" in values and machine.files.get(gap.path) is UNSEEN:
                    machine = replace(machine, files=machine.files.put(gap.path, text_file(values["text"])))
                elif isinstance(gap, ProgramGap) and "text" in values and "status" in values:
                    programs.append(ProgramResult(Result(values["text"], status=values["status"])))
                else:
                    return plan
                recalled.append((topic, key, values))
            elif isinstance(gap, ProgramGap) and given:
                programs.append(given.pop(0))
            else:
                return plan

    def _fact_for(self, action: Action, gap: Gap, programs_before: int) -> tuple[str, str]:
        """Returns the topic and the key under which a gap's answer is kept. The key is empty if it is not kept."""
        if isinstance(gap, PathGap):
            is_as_at_the_start = self.machine.files.get(gap.path) is UNSEEN
            return "file", digest(self.start, gap.path) if is_as_at_the_start else ""
        call = gap.call
        if call.name in _VARIES:
            return "program", ""
        # If the action did something first, the program's result holds only for this very action.
        is_first = not programs_before and gap.machine.files is self.machine.files
        context = None if is_first else [programs_before, canonical(action.arguments)]
        return "program", digest(self.history, call.cwd, call.name, list(call.arguments), call.input, context)

    def compute_reply(self, action: Action) -> Observation | None:
        plan = self.plan(action)
        if plan.reply and self.invented:
            return replace(plan.reply, source="model")
        return replace(plan.reply, source="recording") if plan.reply and plan.recalled else plan.reply

    def _key(self, action: Action) -> str:
        return digest(self.history, self.machine.shell.cwd, action.name, canonical(action.arguments))

    def is_repeatable(self, plan: Plan) -> bool:
        """Whether the same action in the same state is sure to get the same reply."""
        calls = [call for run in plan.runs for call in run.first.calls]
        return not any(run.hit_condition for run in plan.runs) and not any(call.name in _VARIES for call in calls)

    def recall(self, action: Action) -> Observation | None:
        is_trusted = self.episode.invent or self.invented or action.name in self.spec.exact
        if is_trusted and (known := self.compute_reply(action)):
            return known
        if self.invented or not self.is_repeatable(self.plan(action)):
            return None
        if earlier := self.replies.get(self._key(action)):
            return replace(earlier, source="state")
        values = self.kinship.recall(self.recorded_facts, f"call {action.name}", self._key(action))
        if "text" not in values:
            return None
        return Observation(values["text"], is_error=values.get("is_error", False), source="recording")

    # Asking the model

    def question(self, action: Action) -> Question:
        runs = self.plan(action).runs
        calls = [call for run in runs for call in run.first.calls]
        paths = [path for run in runs for path in sorted(run.first.looked_at)[:_MOST_PARTS]]
        paths += [path for call in calls for path in questions.paths_that_matter(self.machine, call)]
        paths += [gap.path for run in runs for gap in run.gaps[:_MOST_PARTS] if isinstance(gap, PathGap)]
        facts = questions.facts_about(self.machine, self.first_files, paths, self._last_replies(calls))
        facts[1:1] = filter(None, map(questions.best_guess, runs))
        return Question(facts=facts, may_fail=action.name != "keystrokes")

    def _last_replies(self, calls: Sequence[Call]) -> list[str]:
        keys = (tuple(plain_words(call)) for call in calls)
        return list(dict.fromkeys(self.last_replies[key] for key in keys if key in self.last_replies))

    def sources(self) -> Mapping[str, str]:
        return {"files": "the known files, before this call. The query is a path, `path:10-80`, or a text to find."}

    def look_up(self, source: str, query: str) -> Sequence[str]:
        return questions.looked_up(self.machine, query)

    def missing_part(self, action: Action) -> Question | None:
        gaps = self.plan(action).gaps
        if not gaps or len(self.invented) + len(gaps) > _MOST_PARTS or gaps[0] in self.invented:
            return None
        gap = gaps[0]
        if isinstance(gap, PathGap):
            return questions.about_path(gap, self.machine, self.first_files)
        if any(UNKNOWN_TEXT in text for text in [*gap.call.arguments, gap.call.input or ""]):
            return None
        return questions.about_program(gap, self.first_files, self._last_replies([gap.call]))

    def with_part(self, action: Action, answer: Json, *, is_error: bool) -> Self:
        gap = self.plan(action).gaps[0]
        informed = self.fork()
        informed._plan = None
        if isinstance(gap, PathGap):
            informed.machine = questions.with_invented(self.machine, gap, answer, is_error=is_error)
            informed.invented = (*self.invented, gap)
        else:
            informed.invented = (*self.invented, questions.program_result(gap, answer, is_error=is_error))
        return informed

    def may_invent(self, action: Action) -> bool:
        """A weak model may invent only what is at a path that nobody has seen."""
        gaps = self.plan(action).gaps
        nodes = [self.machine.files.get(gap.path) if isinstance(gap, PathGap) else None for gap in gaps]
        is_unseen = [node is UNSEEN or node == File() for node in nodes]
        return bool(gaps) and all(is_unseen) and not self.may_change(action)

    # Committing

    def note(self, action: Action, observation: Observation) -> None:
        plan, key = self.plan(action), self._key(action)
        is_repeatable = self.is_repeatable(plan)
        if plan.reply and plan.reply.text == observation.text:
            self._adopt(plan)
        else:
            self.follow(action, observation)
        if plan.reply is None or plan.recalled or self.invented:
            self._witness(f"call {action.name}", key, {"text": observation.text, "is_error": observation.is_error})
            programs = [gap.call for run in plan.runs for gap in run.first.programs]
            self.last_replies = {
                **self.last_replies,
                **{tuple(plain_words(call)): observation.text for call in programs},
            }
            is_understood = all(run.first.output is not None for run in plan.runs)
            if is_repeatable and is_understood and self.machine.shell.cwd == plan.start.shell.cwd:
                self.replies = {**self.replies, key: observation}
        is_hindered = any(run.hit_condition for run in plan.runs)
        ran_a_program = any(run.first.programs for run in plan.runs)
        if is_hindered and self.machine.files is plan.start.files and not ran_a_program:
            key = self.history  # The condition stopped the action before it did anything.
        elif is_hindered:
            key = digest(key, "hindered")  # No recording was in the state that a spoiled write leads to.
        self._end_step(action, key, plan.start)

    def _adopt(self, plan: Plan) -> None:
        for fact in plan.recalled:
            self._witness(*fact)
        machine = self.kept_after(plan.runs[-1].machine) if plan.runs else self.machine
        programs = [gap for run in plan.runs for gap in run.first.programs]
        results = plan.runs[0].first.setting.programs if plan.runs else ()
        for number, (gap, result) in enumerate(zip(programs, results, strict=False)):
            if key := self._fact_for(plan.action, gap, number)[1]:
                self.results = {**self.results, key: result}
            if gap.call.name == "ls" and not self.may_change(plan.action):
                machine = with_listing(machine, gap.call, result.result.output)
        self.machine = machine

    def take_in(self, action: Action, run: Run, seen: Seen) -> None:
        """Updates the machine with what a reply shows of one run."""
        finding = weigh(run, seen)
        if finding.contradicts and self.repository.files is not None:
            witness_other_files(self.recorded_facts)
        if finding.file:
            self._witness("file", digest(self.start, finding.file[0]), {"text": finding.file[1]})
        if finding.program and not run.hit_condition:
            gap, result = finding.program
            if key := self._fact_for(action, gap, 0)[1]:
                self._witness("program", key, {"text": result.output, "status": result.status})
                self.results = {**self.results, key: ProgramResult(result)}
        self.machine = self.kept_after(finding.machine)

    def kept_after(self, machine: Machine) -> Machine:
        """Returns what lasts of the machine until the next action."""
        return machine

    def _witness(self, topic: str, key: str, values: dict[str, Json]) -> None:
        self.kinship = self.kinship.after(self.recorded_facts, topic, key, values)
        self.recorded_facts.witness(topic, key, values, narrows=topic == "file")

    def commit_unanswered(self, action: Action) -> None:
        before, key = self.machine, self._key(action)
        self.follow(action, None)
        self._end_step(action, digest(key, "unanswered"), before)

    def _end_step(self, action: Action, history: str, before: Machine) -> None:
        variables = [{**machine.shell.variables, "OLDPWD": ""} for machine in (before, self.machine)]
        if self.may_change(action) or variables[0] != variables[1]:
            self.history = history
            self.replies, self.results = {}, {}
        self.invented = ()
        self._plan = None
