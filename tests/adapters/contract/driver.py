"""What the contract suite needs from an adapter.

To add an adapter, subclass `Driver` in a file of its own and list it in `drivers.py`. A driver
runs the real framework on scripted models, and imports only what the adapter's package exports.
"""

import re
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from enum import Enum, auto
from typing import NamedTuple

KEY = "thesis"
BULLISH, NEUTRAL, GOLD = "BTC looks bullish", "BTC looks neutral", "GOLD is flat"


class Feature(Enum):
    """What some cases need. A driver lists in `lacks` those that cannot apply to it."""

    READ_BY_KEY = auto()
    SEARCH = auto()
    OWN_RANKING = auto()
    CLEAR = auto()
    CONVERSATION_RESET = auto()
    CALLS_WITHOUT_A_USER = auto()
    ERASURE = auto()
    WRAPS = auto()
    OUTSIDE_EDITS = auto()
    PLAIN_RECORDS = auto()
    REMOVAL_ON_ACCESS = auto()


class Call(NamedTuple):
    """A tool call that a scripted model makes."""

    tool: str
    arguments: dict


def call(tool, **arguments):
    return Call(tool, arguments)


def write(text, key=KEY):
    """Save to the adapter's own memory, in the way that the framework's agents do."""
    return call("write", key=key, text=text)


READ = call("read", key=KEY)
SEARCH = call("search", query="BTC")


class Turn(NamedTuple):
    """What an agent's model received."""

    prompt: str
    """Everything in its last call."""
    results: list
    """The text of each tool result."""
    failed: bool
    """Whether the framework took any of those results for an error."""

    def heard(self, author, text):
        """Whether it was shown this claim together with its author."""
        return bool(re.search(f'"{author}" wrote [^\n]*{text}', self.prompt))


def in_a_thread(function):
    """Run it in a new thread, which inherits no context."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def calls_of(steps):
    """Yield the calls. A function among the steps runs while the model is deciding on the next."""
    for step in steps:
        if callable(step):
            in_a_thread(step)
        else:
            yield step


def embed(texts):
    """Texts score 1 if they name the same asset, and 0 otherwise."""
    assets = ["BTC", "GOLD"]
    named = [[float(asset in text) for asset in assets] for text in texts]
    return [[*vector, float(not any(vector))] for vector in named]


class StockStore(ABC):
    """A store of the framework's own, as code that knows nothing of Ambit uses it."""

    native = None
    """What goes into `wraps=`."""

    @abstractmethod
    def put(self, key, text):
        """Add a record, or with OUTSIDE_EDITS also replace one."""

    @abstractmethod
    def texts(self):
        """The text of every record, sorted."""

    @abstractmethod
    def refuse_writes(self, refusing):
        """Start or stop failing each write with `ConnectionError`."""

    def delete(self, key):
        """For OUTSIDE_EDITS."""
        raise NotImplementedError

    def get(self, key):
        """For PLAIN_RECORDS: the text of the record under exactly this key."""
        raise NotImplementedError


class Driver(ABC):
    """One application, wired as the adapter's page shows.

    The constructor takes `workspace`, and by name `project_id`, `user_id`, `namespace` and
    `wraps`. It passes on only those that it is given. Methods other than `turn` and `chat` are the
    application's own code, outside any agent, and raise Ambit's errors as they are.
    """

    name = None
    package = None
    """The adapter's package, for `memory_tools` and `knowledge_tools`."""
    namespace = None
    """The default namespace of the adapter's own memory."""
    tools_namespace = None
    """Where the tools put a path that names no namespace."""
    state_namespaces = ()
    """Those that `save_state` fills."""
    holds_documents = False
    """Whether its own memory is files."""
    lacks = {}
    """Each `Feature` that cannot apply, with the reason."""
    exempt = {}
    """Each test or file of tests that cannot apply, by name, with the reason."""

    @abstractmethod
    def turn(self, agent, *steps, tools=None):
        """Run a new agent of this name in a new session, and return its `Turn`.

        Its model makes the calls of `calls_of(steps)`, one at a time, and is then called once more.
        It has `write`, `READ` and `SEARCH`, and unless `tools` replaces them the memory tools,
        for which it names the namespace `market`.
        """

    @abstractmethod
    def write(self, text, key=KEY):
        """Store a text."""

    @abstractmethod
    def texts(self):
        """Every text that the caller can list, sorted."""

    @abstractmethod
    def path(self, key=KEY):
        """The path of the entry behind `write(text, key)`."""

    @abstractmethod
    def save_state(self, text="hello"):
        """Use every part of the adapter that keeps state which models must not reach."""

    def write_market(self, agent, text):
        """Have an agent write `market/btc-thesis`, as the manual's table of frameworks says."""
        self.turn(agent, call("ambit_set", path="market/btc-thesis", value=text))

    def read_market(self, agent):
        """Have an agent read `market/btc-thesis` likewise, and return its `Turn`."""
        return self.turn(agent, call("ambit_get", path="market/btc-thesis"))

    def read(self, key=KEY):
        """For READ_BY_KEY: the text, or None."""
        raise NotImplementedError

    def search(self, query, limit=10):
        """For SEARCH: the texts of the hits, best first."""
        raise NotImplementedError

    def clear(self):
        """For CLEAR: the framework's way to empty the memory."""
        raise NotImplementedError

    def chat(self, text):
        """For CONVERSATION_RESET: continue one conversation, and return the model's prompt."""
        raise NotImplementedError

    def reset_chat(self):
        """For CONVERSATION_RESET."""
        raise NotImplementedError

    @staticmethod
    def stock_store(folder, ranking=False):
        """For WRAPS: a new `StockStore`. With `ranking`, it must score hits by similarity."""
        raise NotImplementedError

    def records(self):
        """For WRAPS: the framework's own objects that a search for "BTC" returns."""
        raise NotImplementedError

    def adopt(self, **options):
        """For WRAPS."""
        raise NotImplementedError

    def purge(self):
        """For WRAPS."""
        raise NotImplementedError
