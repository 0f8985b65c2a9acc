"""A scripted judge, for statements of the form "The <subject> is <value>."."""

import json
import re
import zlib

from agentambit.meaning import Judge, Relation

SYNONYMS = {"big": "large"}


def claim(text):
    found = re.search(r"The ([\w ]+?) is (\w+)", text)
    return (found[1], SYNONYMS.get(found[2], found[2])) if found else (text, None)


def conflict(earlier, new):
    (subject, value), (other_subject, other_value) = claim(earlier), claim(new)
    return subject == other_subject and value != other_value


class Scripted(Judge):
    """Keeps what it was asked. `during` runs inside each call, and may raise."""

    def __init__(self, embedder=None):
        self.embedder, self.calls, self.embedded, self.during = embedder, [], [], None

    def embed(self, texts):
        self.embedded += texts
        return [zlib.crc32(claim(text)[0].encode()).to_bytes(4) * 16 for text in texts]

    def relate(self, pairs):
        self.calls.append([(pair.earlier.text, pair.new.text) for pair in pairs])
        if self.during:
            self.during()
        return [self._relation(pair.earlier.text, pair.new.text) for pair in pairs]

    def _relation(self, earlier, new):
        if conflict(earlier, new):
            return Relation.CONTRADICTS
        return Relation.SAME if claim(earlier) == claim(new) else Relation.OTHER

    def break_down(self):
        def fail():
            raise ConnectionError("no route")

        self.during = fail


def as_chat_model(prompt):
    """What a chat model answers to a `ChatJudge`, if it judges as `conflict` does."""
    pairs = [(n, json.loads(pair)) for n, pair in re.findall(r"(?m)^(\d+)\. (\{.*)$", prompt)]
    clash = {n: conflict(str(pair["earlier"]), str(pair["new"])) for n, pair in pairs}
    return "\n".join(f"{n}: {'contradicts' if found else 'other'}" for n, found in clash.items())


def tells_both(prompt, **sides):
    """Whether a notice in a prompt quotes each of these authors' texts."""
    plain = prompt.replace("\\", "")
    return all(f'"{author}" wrote "{text}"' in plain for author, text in sides.items())
