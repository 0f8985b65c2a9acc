"""The web console: its static files, and the operator's routes that feed them.

The page is plain ES modules and CSS in `static/`, with no build step. Every view loads through
`parts/panel.js`, and every list through `parts/listing.js`. Build elements with `h()`, since the
Content-Security-Policy refuses `innerHTML`. The routes under `/console/` serve this page only.

`pytest tests/server/console` needs Chromium on the PATH. With `AMBIT_TEST_CONSOLE=afar` it runs on
PostgreSQL, behind TLS and at a phone's size. `python -m benchmarks console` times each view.
"""

from __future__ import annotations

from pathlib import Path

from agentambit.server.console import keys
from agentambit.server.console.approvals import ApprovalRoutes, decide_shown_approval
from agentambit.server.console.audit import AuditRoutes
from agentambit.server.console.briefing import BriefingRoutes
from agentambit.server.console.disputes import DisputeRoutes, resolve_dispute
from agentambit.server.console.live import Live
from agentambit.server.console.namespaces import NamespaceRoutes
from agentambit.server.console.retractions import RetractionRoutes
from agentambit.server.console.rollout import RolloutRoutes
from agentambit.server.console.status import StatusRoutes
from agentambit.server.console.violations import ViolationRoutes, dismiss_contradiction
from agentambit.server.routing import Server

STATIC = Path(__file__).with_name("static")
HEADERS = {
    # With trusted types required and none allowed, the browser itself refuses `innerHTML`.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; manifest-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def add_to(server: Server) -> None:
    live = Live(server.workspace)
    briefing = BriefingRoutes(live, server.workspace)
    server.route("GET", "/briefing", briefing.read_briefing)
    server.route("GET", "/briefing/overview", briefing.read_overview)
    server.route("GET", "/graph/stats", briefing.read_graph_stats)
    server.route("GET", "/console/graphs", briefing.list_graphs)
    server.route("GET", "/console/briefing", briefing.read_knowledge)
    server.route("POST", "/console/jobs/{job}", briefing.run_job)
    server.route("GET", "/console/status", StatusRoutes(live).read_status)
    server.route("GET", "/console/disputes", DisputeRoutes(live).list_disputes)
    server.route("POST", "/console/resolve", resolve_dispute)
    server.route("GET", "/console/approvals", ApprovalRoutes(live).list_approval_page)
    server.route("POST", "/console/decide", decide_shown_approval)
    server.route("GET", "/console/violations", ViolationRoutes(live).list_feed)
    server.route("POST", "/console/dismiss", dismiss_contradiction)
    server.route("GET", "/console/trace", ViolationRoutes(live).read_trace)
    server.route("GET", "/console/namespaces", NamespaceRoutes(live).list_namespaces)
    server.route("GET", "/console/scopes", keys.ScopeRoutes(live).list_scopes)
    server.route("GET", "/console/keys", keys.list_keys)
    server.route("GET", "/console/history", keys.read_history)
    server.route("GET", "/console/blame", keys.read_blame)
    rollout, retractions = RolloutRoutes(server.workspace), RetractionRoutes()
    server.route("GET", "/console/plan", rollout.read_plan)
    server.route("GET", "/console/suggestions", rollout.read_suggestions)
    server.route("GET", "/console/retraction", retractions.preview_retraction)
    server.route("POST", "/console/retract", retractions.retract_as_previewed)
    server.route("GET", "/console/audit", AuditRoutes(live).list_audit_page)
    server.static(STATIC, HEADERS)
