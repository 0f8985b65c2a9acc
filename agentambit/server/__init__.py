"""`ambit serve`: a workspace behind HTTP, where a token decides who is calling.

`app.py` lists the features, and `routing.py` is what each of them is written against.
"""

from importlib.util import find_spec

from agentambit.errors import missing_extra

if find_spec("starlette") is None:
    raise ModuleNotFoundError(missing_extra("server", "agentambit.server"))
