"""Fetching, loading and running the local judge's two models. Only loading one imports torch."""

from __future__ import annotations

import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import filter as filter_names
from pathlib import Path
from typing import Any, TypeVar, cast

from agentambit._util.forks import watch
from agentambit.errors import Unavailable
from agentambit.meaning.questions import Odds
from agentambit.meaning.reading import Vocabulary

RETRY_SEC = 300
"""How long a model that failed to load is left alone."""
_HUB_TIMEOUT_SEC = 10
_MOST_TOKENS = 512
_BATCH = 8
_FILES = ["config.json", "tokenizer*.json", "*tokens*.json", "vocab.*", "merges.txt", "*.model"]

Progress = Callable[[str], object]


class _Model:
    """A tokenizer and a network, run by one thread at a time."""

    def __init__(self, folder: str, architecture: str) -> None:
        import torch
        import transformers

        options = {"local_files_only": True, "trust_remote_code": False}
        self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, **options)
        self._network = getattr(transformers, architecture).from_pretrained(
            folder,
            dtype=torch.bfloat16 if _has_bfloat16() else torch.float32,
            use_kernels=False,  # they are code that would be fetched from the hub
            **options,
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
        outputs: dict[int, Any] = {}
        order = sorted(range(len(columns[0])), key=lambda at: len(tokens["input_ids"][at]))
        for start in range(0, len(order), _BATCH):
            batch = order[start : start + _BATCH]
            rows = {name: [column[at] for at in batch] for name, column in tokens.items()}
            # torch keeps megabytes for each shape that it has run, so there must be few shapes.
            step = 4 if len(rows["input_ids"][-1]) <= 64 else 64
            with self._lock, torch.inference_mode():
                inputs = self._tokenizer.pad(
                    rows, pad_to_multiple_of=step, return_tensors="pt", verbose=False
                )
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


class Inference(_Model):
    """A classifier for natural language inference."""

    def __init__(self, folder: str) -> None:
        super().__init__(folder, "AutoModelForSequenceClassification")
        config = self._network.config
        labels = {label.lower()[:6]: at for at, label in config.id2label.items()}
        if not {"entail", "contra"} <= labels.keys():
            raise ValueError("it has no labels for entailment and contradiction")
        self._columns = [labels["entail"], labels["contra"]]
        tokens = self._tokenizer.get_vocab()
        words = {token[1:]: at for token, at in tokens.items() if token[0] in "▁Ġ"}
        self.vocabulary = Vocabulary(words or tokens)
        self._distances = _Distances(self._network) if _Distances.suits(config) else None

    def infer(self, pairs: Sequence[tuple[str, str]]) -> list[Odds]:
        """The odds for each premise and hypothesis."""
        return self._run([first for first, _ in pairs], [second for _, second in pairs])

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


def _has_bfloat16() -> bool:
    """Whether the CPU has instructions for it. It is then three times as fast, and else slower."""
    import torch

    found: Any = getattr(torch.cpu, "get_capabilities", dict)()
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

    def peek(self, kind: type[_Kind], name: str) -> _Kind | None:
        """A model, if it is loaded."""
        return cast("_Kind | None", self._models.get((kind, name)))

    def get(self, kind: type[_Kind], name: str, progress: Progress | None = None) -> _Kind:
        """A model, loaded at its first use. A recent failure stands, unless someone is watching."""
        key = kind, name
        if key not in self._models:
            with self._lock:
                until, problem = self._failures.get(key, (0, ""))
                if problem and not progress and time.monotonic() < until:
                    raise Unavailable(problem)
                try:
                    if key not in self._models:
                        self._models[key] = _load(kind, name, progress or (lambda _: None))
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


def _load(kind: type[_Kind], name: str, progress: Progress) -> _Kind:
    progress(name)
    is_folder = Path(name).expanduser().is_dir()
    if not is_folder and (Path(name).is_absolute() or name.startswith((".", "~"))):
        raise FileNotFoundError("there is no such folder")
    with _quietly():
        if is_folder:
            return kind(str(Path(name).expanduser()))
        from huggingface_hub import try_to_load_from_cache

        if isinstance(config := try_to_load_from_cache(name, "config.json"), str):
            with suppress(Exception):  # a download was cut short
                return kind(str(Path(config).parent))
        return kind(_download(name, progress))


def _download(name: str, progress: Progress) -> str:
    """Fetch a model's tokenizer and one copy of its weights. Its code is never fetched."""
    from huggingface_hub import hf_hub_download, model_info

    # One request that fails quickly. A download would retry each file for minutes.
    files = [each.rfilename for each in model_info(name, timeout=_HUB_TIMEOUT_SEC).siblings or ()]
    safe = filter_names(files, "model*.safetensors*")
    weights = safe or filter_names(files, "pytorch_model*.bin*")
    if not weights:
        raise FileNotFoundError("it has no weights for torch")
    wanted = [file for pattern in _FILES for file in filter_names(files, pattern)] + weights
    for number, file in enumerate(wanted, 1):
        progress(f"{name}: fetching {file}, {number} of {len(wanted)}")
        path = hf_hub_download(name, file)
    progress(name)
    return str(Path(path).parents[file.count("/")])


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
