"""A judge that runs two small models on this machine's CPU."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from itertools import product

from agentambit.errors import InvalidInput, Unavailable, missing_extra
from agentambit.meaning.judges import Judge, Pair, Relation
from agentambit.meaning.models import Embedder, Inference, loaded
from agentambit.meaning.questions import Ask, Comparison, says_the_same
from agentambit.meaning.reading import Reading, Vocabulary
from agentambit.meaning.subjects import claims, have_one_subject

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

    def load(self, progress: Callable[[str], object] = lambda _: None) -> None:
        """Fetch and load both models, so that no write waits for them.

        Args:
            progress: Is given a few words on each step, such as the file that is being fetched.

        Raises:
            Unavailable: One is missing, and cannot be downloaded.
        """
        loaded.get(Embedder, self.embedder, progress)
        loaded.get(Inference, self.model, progress)

    def embed(self, texts: Sequence[str]) -> list[bytes]:
        embedder = loaded.get(Embedder, self.embedder)
        loaded.get(Inference, self.model)  # here, where a write can wait for it
        return embedder.embed(texts)

    def is_worth_judging(self, pair: Pair) -> bool:
        model = loaded.peek(Inference, self.model)
        return not model or pair.replaces or any(_comparisons(pair, model.vocabulary))

    def relate(self, pairs: Sequence[Pair]) -> list[Relation]:
        model = loaded.get(Inference, self.model)
        ask = cache(lambda premise, hypothesis: model.infer([(premise, hypothesis)])[0])
        return [_relation(pair, model.vocabulary, ask) for pair in pairs]


def _relation(pair: Pair, vocabulary: Vocabulary, ask: Ask) -> Relation:
    if pair.replaces:
        first, second = (Reading(each.text, vocabulary) for each in (pair.earlier, pair.new))
        is_same = pair.earlier.context == pair.new.context and says_the_same(first, second, ask)
        return Relation.SAME if is_same else Relation.OTHER
    is_found = any(each.contradicts(ask) for each in _comparisons(pair, vocabulary))
    return Relation.CONTRADICTS if is_found else Relation.OTHER


def _comparisons(pair: Pair, vocabulary: Vocabulary) -> Iterator[Comparison]:
    """The pairs of their sentences that only the model can tell from a contradiction."""
    both = list(product(claims(pair.earlier, vocabulary), claims(pair.new, vocabulary)))
    similarity = 1.0 if pair.similarity is None else pair.similarity
    similarity += 0.15 * (len(both) > 1)  # the other sentences have diluted it
    for first, second in both:
        if have_one_subject(pair, first, second) and (c := Comparison(first, second, similarity)):
            yield c
