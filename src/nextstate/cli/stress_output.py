"""What a stress test prints and saves: its table, its findings, and the commands that repeat them."""

import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from nextstate.cli.options import as_list
from nextstate.cli.output import note, say, table
from nextstate.core.files import dump_yaml, write_text
from nextstate.core.nouns import counted
from nextstate.core.types import Json
from nextstate.core.values import compact, digest
from nextstate.evaluate.findings import Finding
from nextstate.evaluate.stress import CLEAN, PAIRS, EpisodeResult, Plan
from nextstate.evaluate.stress_report import FaultSummary
from nextstate.traces.secrets import scrub_value

_SIMULATOR_OPTIONS = ("model", "base_url", "preset", "context", "max_tokens", "python", "plain")
_AGENT_OPTIONS = ("agent", "agent_base_url", "agent_prompt", "command", "server", "user", "user_base_url", "real")
_LIMITS = {"steps": 60, "tokens": 1_000_000, "seconds": 600}
_FINDINGS_SHOWN = 10


@dataclass(frozen=True)
class Repeats:
    """Writes the files that repeat an episode into the run's folder, and gives the command."""

    plan: Plan
    folder: Path
    given: Mapping[str, Json]
    """The options of the stress test."""

    def with_the_agent(self, finding: Finding) -> str:
        """Returns a `stress` command in which the agent meets the finding's faults again."""
        path = save_finding(finding, self.plan, self.folder / "findings")
        words = ["nextstate", "stress", self.given["world"], path, "--seeds", 1, "--seed", finding.example.seed]
        limits = [name for name, default in _LIMITS.items() if self.given[name] != default]
        return self._command([*words, "--faults", "none"], [*_AGENT_OPTIONS, *limits, *_SIMULATOR_OPTIONS], self.given)

    def with_the_same_calls(self, episode: EpisodeResult) -> str:
        """Returns a `play` command that makes the episode's calls again, whatever the agent would do next time."""
        stem = self.folder / "replays" / f"{_file_name(episode.fault)}-{digest(episode.trial)[:6]}"
        actions = [step["action"] for step in episode.steps]
        # They are scrubbed together, so that a secret has one placeholder in both.
        scenario, actions = scrub_value([self.plan.scenario_of(episode.trial).portable(), actions])
        write_text(stem.with_suffix(".yaml"), dump_yaml(scenario))
        write_text(stem.with_suffix(".jsonl"), "".join(f"{json.dumps(action)}\n" for action in actions))
        words = ["nextstate", "play", self.given["world"], "--scenario", f"{stem}.yaml", "--actions", f"{stem}.jsonl"]
        given = {**self.given, "model": self.given["model"] or "none"}
        return self._command([*words, "--seed", episode.seed], _SIMULATOR_OPTIONS, given)

    def _command(self, words: list[object], options: Sequence[str], given: Mapping[str, Json]) -> str:
        for name in filter(given.get, options):
            flag = f"--{name.replace('_', '-')}"
            for value in as_list(given[name]):
                words += [flag] if value is True else [flag, value]
        return str(scrub_value(shlex.join(map(str, words))))


def _file_name(text: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[:80]


def save_finding(finding: Finding, plan: Plan, folder: Path) -> Path:
    """Saves a finding as a scenario that is named for its cause. A file that is already there is kept."""
    faults = "-".join(f"{tool}-{kind}" for tool, kind in finding.cause.tool_faults) or finding.example.scenario
    path = folder / f"{_file_name(f'{faults}-{finding.cause.symptom}')}-{digest(finding.cause)[:6]}.yaml"
    if not path.exists():
        scenario = finding.as_scenario(plan)
        content = scenario.portable()
        if scenario.state_files:
            content["state_files"] = [os.path.relpath(export, folder) for export in scenario.state_files]
        write_text(path, dump_yaml(scrub_value(content)))
    return path


def coverage(rows: Sequence[FaultSummary]) -> dict[str, int]:
    singles = [row for row in rows if row.fault != PAIRS]
    pairs = [row for row in rows if row.fault == PAIRS]
    return {
        "places": sum(row.places for row in singles),
        "places_tried": sum(row.places - row.untried for row in singles),
        "pairs": sum(row.places for row in pairs),
        "pairs_tried": sum(row.places - row.untried for row in pairs),
    }


def finding_text(finding: Mapping[str, Json]) -> str:
    lines = [finding["title"] + (" (new)" if finding.get("is_new") else "")]
    for call in finding["calls"]:
        lines.append(f"step {call['step']}, {call['fault']}: {call['name']} {compact(call['arguments'])}")
    lines += [f"state: {difference}" for difference in finding["state"]]
    lines += finding["reasons"]
    others = len(finding["scenarios"]) - 1
    lines.append(f"in {finding['scenario']}" + (f", and in {others} more" if others else ""))
    return "\n    ".join([*lines, finding["repeat"]])


def show(rows: Sequence[FaultSummary], results: Mapping[str, Json]) -> None:
    lines = []
    for row in rows:
        success = row.success or _why_no_figure(row, rows)
        recovered = f"{row.recovered} of {row.disturbed}" if row.disturbed else "-"
        lines.append(
            [row.fault, success, row.episodes, row.fired, recovered, row.doubled, row.false_claims, row.invalid]
        )
    headings = [
        "fault",
        "success (95% interval)",
        "episodes",
        "fired in",
        "recovered",
        "doubled",
        "false claims",
        "invalid",
    ]
    table(headings, lines)
    if scored := [(row.fault, row.item_f1, row.row_f1) for row in rows if row.item_f1]:
        table(["fault", "item F1", "row F1"], scored)
    if any(row.places for row in rows):
        say("Under a fault that is put at each call, success counts the scenarios that pass at every one.\n")
    findings = sorted(results["findings"], key=lambda finding: not finding.get("is_new"))
    for number, finding in enumerate(findings, 1):
        say(f"{number}. {finding_text(finding)}\n" if number <= _FINDINGS_SHOWN else f"{number}. {finding['title']}")
    for entry in results["unjudged"][:_FINDINGS_SHOWN]:
        say(f"{entry['title']}, which may hide a bug: {entry['reason']}\n")
    covered = results["coverage"]
    summary = f"Findings: {len(findings)}, in {counted(results['episodes'], 'episode')}."
    if covered["places"]:
        summary += f" Faults were put at {covered['places_tried']} of {covered['places']} places"
        summary += f" ({covered['places_tried'] / covered['places']:.0%}),"
        summary += f" and at {covered['pairs_tried']} of {covered['pairs']} pairs of places."
    if any(row.untried for row in rows):
        summary += " Raise --budget for the rest."
    say(f"{summary}\nFor every episode: nextstate view {results['run']}")


def _why_no_figure(row: FaultSummary, rows: Sequence[FaultSummary]) -> str:
    if row.invalid or row.fired or row.fault == CLEAN:
        return "-"
    has_a_clean_success = any(other.successes for other in rows if other.fault == CLEAN)
    return "not applicable" if (has_a_clean_success or row.episodes) and not row.untried else "not tried"


def warn(
    rows: Sequence[FaultSummary],
    episodes: Sequence[EpisodeResult],
    results: Mapping[str, Json],
    *,
    were_asked_for: bool,
) -> None:
    silent = [rule for row in rows if were_asked_for or row.fault == CLEAN for rule in row.silent_rules]
    if silent and not any("never fired" in failure for failure in results["failures"]):
        note(f"These rules never fired, so they tested nothing: {', '.join(silent)}")
    if invented := sum(row.invented for row in rows):
        note(f"{invented} successes rest on content that the world model invented.")
    if unconfirmed := results["unconfirmed"]:
        note(f"{len(unconfirmed)} scenarios are unconfirmed: their checks come from runs that nobody judged.")
    if not_tests := results["not_tests"]:
        note(f"An agent that does nothing passes these scenarios, so only their failures count: {', '.join(not_tests)}")
    for reason, count in Counter(episode.reasons[0] for episode in episodes if episode.invalid).most_common(3):
        note(f"The simulator failed in {counted(count, 'episode')}: {reason}")
