"""OpenTelemetry's own SDK, exporting to memory."""

from contextlib import contextmanager

import pytest


class Tracer:
    def __init__(self):
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.tracer = self.provider.get_tracer("app")

    @contextmanager
    def span(self):
        """Start a trace, and yield its id."""
        with self.tracer.start_as_current_span("run") as span:
            yield f"{span.get_span_context().trace_id:032x}"

    def events(self):
        """Ambit's events on the spans that have ended."""
        events = (event for span in self.exporter.get_finished_spans() for event in span.events)
        return [(e.name, dict(e.attributes)) for e in events if e.name.startswith("ambit.")]


@pytest.fixture
def tracer(monkeypatch):
    """It is not the global one, so no framework reports to it unasked."""
    with monkeypatch.context() as patch:
        patch.delenv("OTEL_SDK_DISABLED")
        return Tracer()
