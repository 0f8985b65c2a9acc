"""Fetching, loading and running the local judge's two models. Only loading one imports torch."""

from __future__ import annotations

import sys
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from agentambit._util.forks import watch
from agentambit.errors import Unavailable

RETRY_SEC = 300
"""How long a model that failed to load is left alone."""
_HUB_TIMEOUT_SEC = 10
_MOST_TOKENS = 512
_BATCH_TOKENS = 1024


class _Model:
    """A tokenizer and a network, run by one thread at a time."""

    def __init__(self, folder: str, architecture: str) -> None:
        import torch
        import transformers

        options = {"local_files_only": True, "trust_remote_code": False}
        self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, **options)
        self._network = getattr(transformers, architecture).from_pretrained(
            folder, dtype=torch.bfloat16 if _has_bfloat16() else torch.float32, **options
        )
        self._most_tokens = min(_MOST_TOKENS, self._tokenizer.model_max_length)
        self.after_fork()
        watch(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def _run(self, *columns: Sequence[str]) -> list[Any]:
        """The output for each row. Rows of like length run together, which saves padding."""
        import torch

        if not columns[0]:
            return []
        with self._lock:
            tokens = self._tokenizer(
                *map(list, columns), truncation=True, max_length=self._most_tokens
            )
        outputs = {}
        for batch in _batches([len(row) for row in tokens["input_ids"]]):
            with self._lock, torch.inference_mode():
                rows = {name: [column[at] for at in batch] for name, column in tokens.items()}
                inputs = self._tokenizer.pad(rows, return_tensors="pt", verbose=False)
                outputs.update(zip(batch, self._outputs(inputs), strict=True))
        return [outputs[at] for at in sorted(outputs)]

    def _outputs(self, inputs: Any) -> Sequence[Any]:
        raise NotImplementedError


class Embedder(_Model):
    """A sentence encoder with mean pooling."""

    def __init__(self, folder: str) -> None:
        super().__init__(folder, "AutoModel")

    def embed(self, texts: Sequence[str]) -> list[bytes]:
        return self._run(texts)

    def _outputs(self, inputs: Any) -> list[bytes]:
        states = self._network(**inputs).last_hidden_state.float()
        sums = (states * inputs["attention_mask"].unsqueeze(-1)).sum(1)
        scaled = sums * 127 / sums.abs().amax(1, keepdim=True).clamp(min=1e-9)
        return [row.tobytes() for row in scaled.round().char().numpy()]


class Odds(NamedTuple):
    """How likely a premise is to entail a hypothesis, and to contradict it."""

    entails: float
    contradicts: float


class Inference(_Model):
    """A classifier for natural language inference."""

    def __init__(self, folder: str) -> None:
        super().__init__(folder, "AutoModelForSequenceClassification")
        config = self._network.config
        labels = {label.lower()[:6]: at for at, label in config.id2label.items()}
        if not {"entail", "contra"} <= labels.keys():
            raise ValueError("it has no labels for entailment and contradiction")
        self._columns = [labels["entail"], labels["contra"]]
        self._distances = _Distances(self._network) if _Distances.suits(config) else None

    def infer(self, pairs: Sequence[tuple[str, str]]) -> list[Odds]:
        """The odds for each premise and hypothesis."""
        return self._run([first for first, _ in pairs], [second for _, second in pairs])

    def is_name(self, word: str) -> bool:
        """Whether a word is usually capitalised, as the order of the vocabulary tells."""
        with self._lock:
            forms = [f" {word.capitalize()}", f" {word.lower()}"]
            capital, lower = self._tokenizer(forms, add_special_tokens=False)["input_ids"]
        return bool(len(lower) > 1 or (capital < lower and len(capital) == 1))

    def _outputs(self, inputs: Any) -> list[Odds]:
        if self._distances:
            self._distances.limit(inputs["input_ids"].shape[1])
        odds = self._network(**inputs).logits.float().softmax(-1)[:, self._columns]
        # What was cut off a text might have reversed its meaning.
        odds[inputs["attention_mask"].sum(1) >= self._most_tokens] = 0
        return [Odds(*row) for row in odds.tolist()]


class _Distances:
    """Keeps DeBERTa from projecting distances between tokens that its input is too short to have.

    Each layer projects all 512 on every call, which is most of the work for two sentences.
    The output does not change.
    """

    @staticmethod
    def suits(config: Any) -> bool:
        return bool(
            config.model_type == "deberta-v2"
            and getattr(config, "position_buckets", 0) > 0
            and getattr(config, "norm_rel_ebd", "") == "layer_norm"
        )

    def __init__(self, network: Any) -> None:
        self._layers = [each for each in network.modules() if hasattr(each, "pos_ebd_size")]
        self._span = self._whole = network.config.position_buckets
        if self._layers:
            network.base_model.encoder.LayerNorm.register_forward_hook(self._middle)

    def limit(self, tokens: int) -> None:
        self._span = min(tokens, self._whole)
        for layer in self._layers:
            layer.pos_ebd_size = self._span

    def _middle(self, _module: object, _inputs: object, distances: Any) -> Any:
        return distances[self._whole - self._span : self._whole + self._span]


def _batches(lengths: list[int]) -> Iterator[list[int]]:
    batch: list[int] = []
    for at in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[at] > _BATCH_TOKENS:
            yield batch
            batch = []
        batch.append(at)
    yield batch


def _has_bfloat16() -> bool:
    """Whether the CPU has instructions for it. It is then three times as fast, and else slower."""
    import torch

    found = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(found.get("avx512_bf16") or found.get("amx_bf16"))


_Kind = TypeVar("_Kind", Embedder, Inference)


class _Loaded:
    """The process's models. Every judge shares them, since each takes hundreds of megabytes."""

    def __init__(self) -> None:
        self._models: dict[tuple[type, str], _Model] = {}
        self._failures: dict[tuple[type, str], tuple[float, str]] = {}
        self._lock = threading.Lock()
        watch(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        if self._models:  # torch's threads did not come along, and it would wait for them
            sys.modules["torch"].set_num_threads(1)

    def get(self, kind: type[_Kind], name: str, retry: bool = False) -> _Kind:
        """A model, loaded at its first use. Only `retry` repeats a load that failed lately."""
        key = kind, name
        if key not in self._models:
            with self._lock:
                until, problem = self._failures.get(key, (0, ""))
                if problem and not retry and time.monotonic() < until:
                    raise Unavailable(problem)
                try:
                    self._models[key] = self._models.get(key) or _load(kind, name)
                except Exception as error:
                    problem = _problem(name, error)
                    self._failures[key] = time.monotonic() + RETRY_SEC, problem
                    raise Unavailable(problem) from error
        return cast(_Kind, self._models[key])


loaded = _Loaded()


def _problem(name: str, error: Exception) -> str:
    reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    return (
        f"cannot load the model {name!r}: {reason:.160}. "
        "Run `ambit meaning setup` with a network, or give LocalJudge a model's folder"
    )


def _load(kind: type[_Kind], name: str) -> _Kind:
    is_folder = Path(name).expanduser().is_dir()
    if not is_folder and (Path(name).is_absolute() or name.startswith((".", "~"))):
        raise FileNotFoundError("there is no such folder")
    with _quietly():
        if is_folder:
            return kind(str(Path(name).expanduser()))
        from huggingface_hub import snapshot_download

        with suppress(Exception):  # it is not in the cache, or only a part is
            return kind(snapshot_download(name, local_files_only=True, allow_patterns=_FILES))
        return kind(_download(name))


_FILES = ["config.json", "tokenizer*.json", "*tokens*.json", "vocab.*", "merges.txt", "*.model"]


def _download(name: str) -> str:
    """Fetch a model's tokenizer and one copy of its weights. Its code is never fetched."""
    from huggingface_hub import model_info, snapshot_download

    # One request that fails quickly. A download would retry each file for minutes.
    files = model_info(name, timeout=_HUB_TIMEOUT_SEC).siblings or ()
    is_safe = any(each.rfilename.startswith("model.safetensors") for each in files)
    weights = "model*.safetensors*" if is_safe else "pytorch_model*.bin*"
    return str(snapshot_download(name, allow_patterns=[*_FILES, weights]))


@contextmanager
def _quietly() -> Iterator[None]:
    """Hold back the libraries' bars and advice, and then restore the application's settings."""
    with warnings.catch_warnings(action="ignore"):
        from huggingface_hub.utils import logging as hub
        from transformers.utils import logging

        levels = {each: each.get_verbosity() for each in (hub, logging)}
        had_bars = logging.is_progress_bar_enabled()
        logging.disable_progress_bar()
        for each in levels:
            each.set_verbosity(logging.CRITICAL)
        try:
            yield
        finally:
            for each, level in levels.items():
                each.set_verbosity(level)
            if had_bars:
                logging.enable_progress_bar()
