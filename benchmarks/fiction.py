"""Audits invented worlds from their files, and lets two scripted agents answer their questions through the tools."""

import argparse
import asyncio
import functools
import json
import re
import sqlite3
from collections import Counter
from contextlib import closing
from multiprocessing import Pool
from pathlib import Path

from nextstate import Scenario, Simulator, World
from nextstate.agents.cells import same_cell
from nextstate.agents.tables import table_f1
from nextstate.domains.search.corpus import PageStatement
from nextstate.synth.fiction.design import load_word_lists
from nextstate.synth.fiction.questions import QuestionQuery
from nextstate.synth.fiction.research import ReferenceSearcher


def reader(labels):
    """Reads facts from a page's text alone. It knows the language, which is every phrase that any world may use."""
    slots = {"label": f"(?P<label>{'|'.join(labels)})", "subject": "(?P<subject>.+?)", "value": "(?P<value>.+?)"}
    forms = {
        kind: [
            re.compile(re.sub(r"\\{(\w+)\\}", lambda m: slots[m[1]], re.escape(f)))
            for f in load_word_lists("phrases")[kind]
        ]
        for kind in ("sentences", "fields", "lists")
    }

    def parse(kind, text):
        return next((found.groupdict() for form in forms[kind] if (found := form.fullmatch(text))), None)

    @functools.cache
    def read(url, text):
        facts, subject, heading = [], None, None
        for line in text.split("\n"):
            if line.startswith("## "):
                subject = line[3:]
            elif heading and line.startswith("- "):
                facts.append(PageStatement(line[2:], **heading))
            elif found := parse("lists", line):
                heading = found
            elif subject and (found := parse("fields", line)):
                facts.append(PageStatement(subject, **found))
            else:
                sentences = (parse("sentences", sentence) for sentence in re.split(r"(?<=\.) ", line))
                facts += [PageStatement(**found) for found in sentences if found]
        return facts

    return read


class Skimming(ReferenceSearcher):
    """Never opens a page. Where it finds no list, it takes the names in the results for the members."""

    def __init__(self, step, read, names):
        super().__init__(step, read)
        self.names = names

    async def open(self, result):
        self.learn(result.url, f"{result.title}\n{result.snippet}")
        return self.opened[result.url]

    async def members(self, label, owner):
        shown = " ".join(f"{result.title} {result.snippet}" for result in await self.search(owner, label))
        return await super().members(label, owner) or [name for name in self.names[label] if name in shown]


def read_database(path):
    """Every cell by row and label, the names of each label's rows, and the questions."""
    with closing(sqlite3.connect(path)) as database:
        cells, names = {}, {}
        for (table,) in database.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name != '_questions'"
        ):
            rows = database.execute(f'SELECT * FROM "{table}"')
            labels, rows = [column[0].replace("_", " ") for column in rows.description][1:], rows.fetchall()
            cells |= {(name, label): str(cell) for name, *row in rows for label, cell in zip(labels, row, strict=True)}
            names |= dict.fromkeys(labels, [name for name, *_ in rows])  # noqa: RUF024
        asked = database.execute("SELECT * FROM _questions").fetchall()
        answers = [[[*map(str, row)] for row in database.execute(sql)] for _, sql, _ in asked]
        return (
            cells,
            names,
            [
                (name, QuestionQuery(**json.loads(plan)), rows)
                for (name, _, plan), rows in zip(asked, answers, strict=True)
            ],
        )


async def audit(folder):
    world, (cells, names, questions) = World.load(folder), read_database(folder / "facts.sqlite")
    read, known = reader(names), {name for name, _ in cells}
    stated = [fact for page in world.state["pages"] for fact in read(page["url"], page["text"])]
    # A look-alike is in no table, so it may say anything but that it belongs to a row.
    checked = [fact for fact in stated if fact.subject in known or fact.value in known]
    counts = Counter(worlds=1, statements=len(checked), unstated=len(cells.keys() - {fact[:2] for fact in stated}))
    counts["contradictions"] = sum(not same_cell(fact.value, cells.get(fact[:2], "")) for fact in checked)
    for seed, (name, query, rows) in enumerate(questions):
        scenario = Scenario.load(folder / "scenarios" / f"{name}.yaml")
        simulator, truth = Simulator(world, scenario), scenario.verify.table
        await simulator.reset(seed)
        opened = table_f1(await ReferenceSearcher(simulator.step, read).answer(query), truth)
        await simulator.reset(seed)
        skimmed = table_f1(await Skimming(simulator.step, read, names).answer(query), truth, count_given=False)
        seen = " ".join(step.observation.text for step in simulator.steps)
        hidden = [cell for row in truth.rows for cell in row[truth.keys * truth.keys_given :]]
        counts.update(questions=1, answer_differs_from_sql=rows != truth.rows, unreached=opened.item_f1 < 1)
        counts.update(opening_item_f1=opened.item_f1, opening_row_f1=opened.row_f1, snippets_item_f1=skimmed.item_f1)
        counts.update(
            cells_in_snippets=sum(bool(re.search(rf"\b{re.escape(c)}\b", seen)) for c in hidden) / len(hidden)
        )
    return dict(counts)


def audit_one(folder):
    return asyncio.run(audit(folder))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", type=Path, help="a folder made by `nextstate invent --count N`")
    with Pool() as pool:
        each = pool.map(audit_one, sorted(path.parent for path in parser.parse_args().worlds.glob("*/world.yaml")))
    total = {name: sum(counts[name] for counts in each) for name in each[0]}
    means = {name: round(total[name] / total["questions"], 4) for name in total if "f1" in name or "cells" in name}
    worst = {
        "worst_world_opening": min(counts["opening_item_f1"] / counts["questions"] for counts in each),
        "worst_world_snippets": max(counts["snippets_item_f1"] / counts["questions"] for counts in each),
    }
    print(json.dumps(total | means | worst))
