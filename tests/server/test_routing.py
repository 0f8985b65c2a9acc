"""What a feature can add to the server."""

import threading

from agentambit.server.app import create_server
from agentambit.server.routing import Server
from tests.support.server import serving, serving_quickly


def test_a_new_route_is_for_operators_and_is_timed(team):
    server, timings = Server(team), []
    server.route("GET", "/hello/{name}", lambda name: f"hello {name}")
    server.timers.append(timings.append)
    with serving_quickly(team, server) as served:
        answers = [served.http(token).get("/hello/x") for token in (served.token("qin"), None, "")]
        assert served.http().get("/nowhere").json()["error"] == "NoRoute"
    assert answers[1].json() == "hello x"
    assert [(timing.route, timing.status) for timing in timings] == [
        ("/hello/{name}", status) for status in (403, 200, 401)
    ]


def test_static_files_are_public_and_nothing_beside_them_is(team, tmp_path):
    (tmp_path / "site/js").mkdir(parents=True)
    for name in ("site/index.html", "site/js/app.js", "private.txt"):
        (tmp_path / name).write_text(name)
    server = Server(team)
    server.static(tmp_path / "site", {"X-Frame-Options": "DENY"})
    with serving_quickly(team, server) as served:
        http = served.http("")
        page = http.get("/")
        assert (page.text, page.headers["x-frame-options"]) == ("site/index.html", "DENY")
        assert http.get("/", headers={"If-None-Match": page.headers["etag"]}).status_code == 304
        assert http.get("/js/app.js").text == "site/js/app.js"
        assert http.get("/..%2Fprivate.txt").status_code == 401


def test_a_job_outlives_its_failure_and_ends_with_the_server(team, caplog):
    server, runs, ran_again = create_server(team), [], threading.Event()

    def job():
        runs.append(threading.current_thread())
        if len(runs) == 1:
            raise RuntimeError("the first run fails")
        ran_again.set()

    server.every(0.01, job)
    with serving(team, server=server):
        assert ran_again.wait(30)
    assert not runs[0].is_alive()
    assert "the first run fails" in caplog.text
