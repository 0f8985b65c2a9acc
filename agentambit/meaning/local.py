"""A judge that runs two small models on this machine's CPU."""

from __future__ import annotations

import os
from collections.abc import Sequence
from importlib.util import find_spec

from agentambit.errors import InvalidInput, Unavailable, missing_extra
from agentambit.meaning.judges import Judge, Pair, Relation
from agentambit.meaning.models import Embedder, Inference, loaded

MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


class LocalJudge(Judge):
    """Judges English statements on this machine's CPU. It needs the `meaning` extra.

    The models load at their first use, and are downloaded if the hub's cache lacks them.

    Args:
        model: A model for natural language inference: its name on the Hugging Face hub, or a
            folder.
        embedder: A sentence encoder with mean pooling, given likewise. It finds the candidates.

    Raises:
        Unavailable: The extra is not installed.
    """

    embedder: str
    timeout_sec = None  # its work is bounded, and a first write also waits for the models to load

    def __init__(
        self, model: str | os.PathLike[str] = MODEL, embedder: str | os.PathLike[str] = EMBEDDER
    ) -> None:
        if not all(isinstance(each, str | os.PathLike) and each for each in (model, embedder)):
            raise InvalidInput("LocalJudge takes each model as a name on the hub or as a folder")
        if not all(map(find_spec, ("numpy", "torch", "transformers"))):
            raise Unavailable(missing_extra("meaning", "The local judge"))
        self.model, self.embedder = os.fspath(model), os.fspath(embedder)

    def load(self) -> None:
        """Fetch and load both models, so that no write waits for them.

        Raises:
            Unavailable: One is missing, and cannot be downloaded.
        """
        loaded.get(Embedder, self.embedder, retry=True)
        loaded.get(Inference, self.model, retry=True)

    def embed(self, texts: Sequence[str]) -> list[bytes]:
        return loaded.get(Embedder, self.embedder).embed(texts)

    def is_worth_judging(self, pair: Pair) -> bool:
        return pair.replaces or (pair.overlap > 0.25 and (pair.similarity or 1) > 0.55)

    def relate(self, pairs: Sequence[Pair]) -> list[Relation]:
        return [self._relation(pair) for pair in pairs]

    def _relation(self, pair: Pair) -> Relation:
        texts = pair.earlier.text, pair.new.text
        odds = loaded.get(Inference, self.model).infer([texts, (texts[1], texts[0])])
        if all(each.entails > 0.95 for each in odds):
            return Relation.SAME
        if all(each.contradicts > 0.9 for each in odds):
            return Relation.CONTRADICTS
        return Relation.OTHER
