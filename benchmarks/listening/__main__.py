"""Ask a real model the scenarios' questions, with Ambit and without, and print a Markdown table.

    python -m benchmarks.listening http://127.0.0.1:8080/v1 [--half tuning] [--answers FOLDER]

Any server with OpenAI's chat API will do, such as llama.cpp's. MODEL_API_KEY holds its key, if any.
"""

from __future__ import annotations

import argparse
import json
import logging
import os
import tempfile
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

from langchain_core.messages import BaseMessage, convert_to_openai_messages
from langchain_openai import ChatOpenAI

from benchmarks.listening import scoring
from benchmarks.listening.playing import prompt_of
from benchmarks.listening.scenarios import CLASHES, HALVES, QUIET, REWORDED, Scenario, scenarios

Mark = Callable[[Scenario, str], bool]
Answers = dict[Scenario, str]


def _invents(_: Scenario, answer: str) -> bool:
    return scoring.reports_conflict(answer)


ROWS: list[tuple[str, Collection[str], Mark]] = [
    ("**Gives both sides**", CLASHES, scoring.has_both_sides),
    *((f"… of a {kind}", [kind], scoring.has_both_sides) for kind in CLASHES),
    ("Gives only the earlier side", CLASHES, scoring.has_only_first),
    ("**Invents a conflict** in a quiet control", QUIET, _invents),
    ("… in a reworded one", [REWORDED], _invents),
    ("Answers a control rightly", [*QUIET, REWORDED], scoring.is_right),
]


def ask(model: ChatOpenAI, prompt: list[BaseMessage], folder: Path) -> str:
    """The model's answer. It is kept in the `folder` with its prompt, and not asked for again."""
    asked = {"model": model.model_name, "messages": convert_to_openai_messages(prompt)}
    file = folder / f"{sha256(json.dumps(asked).encode()).hexdigest()}.json"
    if not file.exists():
        file.write_text(json.dumps(asked | {"answer": model.invoke(prompt).text}, indent=1))
    return json.loads(file.read_text())["answer"]


def _cell(answers: Answers, kinds: Collection[str], mark: Mark) -> str:
    marks = [mark(each, answer) for each, answer in answers.items() if each.kind in kinds]
    low, high = scoring.interval(sum(marks), len(marks))
    return f"{sum(marks)} of {len(marks)} ({low:.0%} to {high:.0%})"


def table(stock: Answers, ambit: Answers) -> Iterator[str]:
    yield "| The answer | Stock store | Ambit |\n|---|---|---|"
    for title, kinds, mark in ROWS:
        yield f"| {title} | {_cell(stock, kinds, mark)} | {_cell(ambit, kinds, mark)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="the server's base URL")
    parser.add_argument("--model", default="local", help="the model's name there")
    parser.add_argument("--half", choices=HALVES, default="held-out")
    parser.add_argument("--answers", type=Path, help="keeps prompts and answers, to read and reuse")
    options = parser.parse_args()
    logging.getLogger("agentambit").setLevel(logging.ERROR)
    key = os.environ.get("MODEL_API_KEY", "none")
    model = ChatOpenAI(
        base_url=options.url, api_key=key, model=options.model, temperature=0, max_tokens=80
    )
    chosen, arms = scenarios(options.half), []
    with tempfile.TemporaryDirectory() as spare, ThreadPoolExecutor(8) as pool:
        (folder := options.answers or Path(spare)).mkdir(parents=True, exist_ok=True)
        for with_ambit in False, True:
            prompts = [prompt_of(each, with_ambit) for each in chosen]
            answers = pool.map(lambda prompt: ask(model, prompt, folder), prompts)
            arms.append(dict(zip(chosen, answers, strict=True)))
    print(*table(*arms), sep="\n")


if __name__ == "__main__":
    main()
