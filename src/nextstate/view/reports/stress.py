"""The report of a stress test. It is worked out from the episodes, so an unfinished run has one too."""

from collections.abc import Iterator

from nextstate.core.nouns import counted
from nextstate.core.values import compact
from nextstate.evaluate.findings import strikes, unjudged
from nextstate.evaluate.stress import CLEAN, EpisodeResult, Plan, Trial
from nextstate.evaluate.stress_report import FaultSummary, summarize
from nextstate.view.charts import interval_bar
from nextstate.view.entries import DOUBLED, FALSE_CLAIM, FIRED
from nextstate.view.library import Library
from nextstate.view.sections import Cell, Links, Section, facts, fraction

_HEADINGS = ["fault", "success (95% interval)", "fired in", "recovered", "doubled", "false claims", "invalid"]
_NOTE = (
    "The worst comes first. Success counts only episodes in which the fault fired. Under a fault that is put at each "
    "call, it counts the scenarios that pass at every one. The other columns count episodes."
)


def sections(library: Library, links: Links) -> Iterator[Section]:
    plan, results = library.plan, library.results
    assert plan
    episodes = library.stress_episodes()
    numbers = {episode.trial: number for number, episode in enumerate(episodes, 1)}
    untried = {row["fault"]: row.get("untried", 0) for row in results.get("faults", ())}
    summaries = summarize(plan, episodes, untried, results.get("not_tests", ()))
    if failures := results.get("failures"):
        yield Section("The gate failed", headings=["check"], rows=[[Cell(failure)] for failure in failures])
    rows = [_row(summary, links, is_finished=bool(results)) for summary in summaries]
    yield Section("Success under each fault", _NOTE, _HEADINGS, rows)
    yield _findings(library, plan, links, numbers)
    if left_open := unjudged(episodes, plan):
        rows = [
            [Cell(title, _link_to(episode, plan, links, numbers)), Cell(episode.reasons[0])]
            for title, episode in left_open.items()
        ]
        yield Section("Not judged", "The simulator failed here, which may hide a bug.", ["case", "reason"], rows)
    cautions: dict[str, object] = {
        "places that --budget left untried": sum(untried.values()),
        "successes that rest on what the model invented": sum(summary.invented for summary in summaries),
        "scenarios that an idle agent passes": ", ".join(results.get("not_tests", ())),
        "scenarios whose checks nobody confirmed": ", ".join(results.get("unconfirmed", ())),
    }
    if any(cautions.values()):
        yield facts("Cautions", cautions)


def _row(summary: FaultSummary, links: Links, *, is_finished: bool) -> list[Cell]:
    fault, episodes = summary.fault, summary.episodes
    return [
        Cell(fault, links.episodes(fault=fault) if episodes or summary.invalid else ""),
        _success(summary, is_finished=is_finished),
        Cell("-") if fault == CLEAN else fraction(summary.fired, episodes, links, fault=fault, event=FIRED),
        fraction(summary.recovered, summary.disturbed),
        fraction(summary.doubled, episodes, links, fault=fault, event=DOUBLED),
        fraction(summary.false_claims, episodes, links, fault=fault, event=FALSE_CLAIM),
        fraction(summary.invalid, episodes + summary.invalid, links, fault=fault, result="invalid"),
    ]


def _success(summary: FaultSummary, *, is_finished: bool) -> Cell:
    if success := summary.success:
        passed = round(success.mean * summary.verdicts)
        return Cell(f"{passed} of {summary.verdicts}, {success}", bar=interval_bar(*success))
    if summary.invalid or summary.fired:
        return Cell("not judged")
    was_tried = summary.episodes or (is_finished and not summary.untried)
    return Cell("never fired" if was_tried and summary.fault != CLEAN else "not tried")


def _link_to(episode: EpisodeResult, plan: Plan, links: Links, numbers: dict[Trial, int]) -> str:
    """Leads to the turn at which the first fault fired, or else to the last turn."""
    positions = [position for position, _ in strikes(episode, plan)]
    return links.episode(numbers[episode.trial], positions[0] + 1 if positions else len(episode.steps))


def _findings(library: Library, plan: Plan, links: Links, numbers: dict[Trial, int]) -> Section:
    stored = {finding["title"]: finding for finding in library.results.get("findings", ())}
    rows = []
    for number, finding in enumerate(library.findings, 1):
        described = finding.summary(plan) | stored.get(finding.title, {})
        details = []
        for call in described["calls"]:
            details.append(f"turn {call['step']}, {call['fault']}: {call['name']} {compact(call['arguments'])}")
        details += [f"state: {difference}" for difference in described["state"]]
        details += described["reasons"]
        if "repeat" in described:
            details += ["", "To repeat it:", described["repeat"]]
        title = f"{number}. {finding.title}{' (new)' if described.get('is_new') else ''}"
        rows.append(
            [
                Cell(title, _link_to(finding.example, plan, links, numbers), more="\n".join(details)),
                Cell(", ".join(finding.scenarios)),
                fraction(len(finding.episodes), len(library.entries), links, finding=str(number)),
            ]
        )
    note = f"{counted(len(rows), 'finding')}, the worst first. Each opens at the turn where its fault fired."
    return Section("Findings", note if rows else "None.", ["finding", "scenarios", "episodes"], rows)
