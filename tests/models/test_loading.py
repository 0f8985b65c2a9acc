"""Getting the models: from the cache, from a folder, and not at all."""

import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from agentambit import Unavailable
from agentambit.meaning import LocalJudge, Pair, Relation, models
from agentambit.model.statements import Statement

FRIDAY, MONDAY = "The launch is on Friday.", "The launch is on Monday."
WRITES = f"""
from agentambit import Workspace
ws = Workspace.init("ws")
ws.declare("notes", policy="shared", compare="meaning")
for name, text in ("ada", {FRIDAY!r}), ("bo", {MONDAY!r}), ("cy", "Lunch is at noon."):
    print(bool(ws.agent(name).set(f"notes/{{name}}-1", text).violation), end=" ")
print(ws.agent("dee").get("notes/cy-1"))
"""


@pytest.fixture
def hub():
    """A hub that is down. It lists what it was asked for."""

    class Down(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_error(503)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Down) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def write_notes(hub, **variables):
    variables |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "NO_PROXY": "127.0.0.1"}
    command = sys.executable, "-c", WRITES
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def folder_of(name):
    return Path(hf_hub_download(name, "config.json", local_files_only=True)).parent


def test_cached_models_load_in_silence_and_without_the_hub(judge, hub):
    done = write_notes(hub)
    assert done.stdout == "False True False Lunch is at noon.\n" and not hub.asked
    assert all("contention" in line for line in done.stderr.splitlines())


def test_without_models_writes_are_kept_and_one_line_says_why(hub, tmp_path):
    done = write_notes(hub, HF_HUB_CACHE=str(tmp_path / "empty"))
    assert done.stdout == "False False False Lunch is at noon.\n"
    (line,) = done.stderr.splitlines()
    assert "ambit meaning setup" in line
    assert len([path for path in hub.asked if "MiniLM" in path]) == 1


def test_a_folders_own_code_is_never_run(judge, tmp_path):
    folder = shutil.copytree(folder_of(judge.embedder), tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = {"AutoModel": "own.Model", "AutoConfig": "own.Config"}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text("open('ran', 'w')")
    assert LocalJudge(embedder=folder).embed([FRIDAY]) == judge.embed([FRIDAY])
    assert not Path("ran").exists()


def test_a_wrong_model_is_refused(judge, tmp_path):
    with pytest.raises(Unavailable, match="no such folder"):
        LocalJudge(model=tmp_path / "missing").load()
    with pytest.raises(Unavailable, match="no labels for entailment"):
        LocalJudge(model=judge.embedder).load()


def test_threads_get_their_own_answers(judge):
    def relate(text):
        return judge.embed([text]), judge.relate([Pair(Statement(FRIDAY), Statement(text))])

    texts = [MONDAY, "The launch is not on Friday, as the board had hoped.", "Lunch is late."] * 3
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(relate, texts))
    assert answers == list(map(relate, texts)) and answers[0][1] == [Relation.CONTRADICTS]


@pytest.mark.parametrize("repeats", [1, 60])
def test_leaving_out_long_distances_changes_no_output(judge, monkeypatch, repeats):
    monkeypatch.setattr(models, "_has_bfloat16", lambda: False)
    folder, texts = str(folder_of(judge.model)), ("It may rain today. " * repeats, "It is wet.")
    network = AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32)
    inputs = AutoTokenizer.from_pretrained(folder)(*texts, return_tensors="pt")
    entails, _, contradicts = network(**inputs).logits.softmax(-1)[0].tolist()
    assert models.Inference(folder).infer([texts]) == [pytest.approx((entails, contradicts), 1e-3)]


def test_setup(judge, ambit):
    assert f'"{MONDAY}" contradicts "{FRIDAY}"' in ambit("meaning", "setup")
