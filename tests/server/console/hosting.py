"""A server that can be restarted, behind a proxy that can delay, drop and repeat requests."""

import asyncio
import contextlib
import re
import subprocess
import threading
from dataclasses import dataclass, field

import httpx
import uvicorn

from agentambit.server import tokens
from agentambit.server.listening import listen
from tests.support.server import serving_quickly

PREFIX = "/tools/ambit"


@dataclass
class Trouble:
    """What happens to the requests that match: `refuse`, `lose`, `repeat` or `delay`."""

    how: str
    pattern: str
    times: float
    met: threading.Event = field(default_factory=threading.Event)
    over: threading.Event = field(default_factory=threading.Event)


class Proxy:
    """Listens on loopback, and passes what is under `PREFIX` to `upstream` without it."""

    def __init__(self, folder, tls):
        self.upstream = None
        self.troubles = []
        self._files = {}
        self._client = httpx.AsyncClient(trust_env=False, timeout=60)
        config = uvicorn.Config(
            self, interface="asgi3", lifespan="off", log_config=None, timeout_graceful_shutdown=1,
            **(_certificate(folder) if tls else {}),
        )  # fmt: skip
        self._web, listener = uvicorn.Server(config), listen("127.0.0.1", 0)
        self.url = f"http{'s' * tls}://127.0.0.1:{listener.getsockname()[1]}{PREFIX}"
        self._thread = threading.Thread(target=self._web.run, args=([listener],), daemon=True)
        self._thread.start()

    def close(self):
        self._web.should_exit = True
        self._thread.join()

    async def __call__(self, scope, receive, send):
        body, more = b"", True
        while more:
            message = await receive()
            body, more = body + message.get("body", b""), message.get("more_body")
        target = f"{scope['raw_path'].decode()}?{scope['query_string'].decode()}"
        answer = httpx.Response(404)
        if target in self._files:
            answer = self._files[target]
        elif target.startswith(f"{PREFIX}/"):
            answer = await self._pass_on(scope, target.removeprefix(PREFIX), body)
            if answer.status_code == 200 and target.endswith((".js?", ".css?", ".svg?")):
                self._files[target] = answer  # every test loads the same forty
        start = {"status": answer.status_code, "headers": answer.headers.raw}
        await send({"type": "http.response.start", **start})
        await send({"type": "http.response.body", "body": answer.content})

    async def _pass_on(self, scope, target, body):
        found = (t for t in self.troubles if t.times and re.search(t.pattern, target))
        trouble = next((each for each in found if not each.over.is_set()), Trouble("", "", 1))
        trouble.times -= 1
        answer = httpx.Response(502)
        for _ in range({"refuse": 0, "repeat": 2}.get(trouble.how, 1) if self.upstream else 0):
            answer = await self._client.request(
                scope["method"], self.upstream + target, headers=scope["headers"], content=body
            )
        trouble.met.set()
        while trouble.how == "delay" and not trouble.over.is_set():
            await asyncio.sleep(0.01)
        return httpx.Response(504) if trouble.how == "lose" else answer


def _certificate(folder):
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=127.0.0.1"
    subprocess.run(
        [*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    return {"ssl_keyfile": key, "ssl_certfile": certificate}


class Site:
    """A workspace as a browser reaches it. `token` is a lasting one."""

    def __init__(self, proxy, workspace):
        self._proxy, self._workspace = proxy, workspace
        self._running = contextlib.ExitStack()
        self.url = proxy.url
        self.token = tokens.create(workspace, "operator", operator=True)
        self.start()

    def start(self):
        """Start a new server, which knows nothing of the last."""
        self.served = self._running.enter_context(serving_quickly(self._workspace))
        self._proxy.upstream = self.served.url

    def stop(self):
        self._proxy.upstream = None

    def trouble(self, how, pattern, times=float("inf")):
        """Returns the trouble, which lasts until its `over` is set or it has happened `times`."""
        self._proxy.troubles.append(trouble := Trouble(how, pattern, times))
        return trouble

    def close(self):
        self.stop()
        while self._proxy.troubles:
            self._proxy.troubles.pop().over.set()
        self._running.close()
