"""The private names of the Agent Framework that the adapter relies on."""

from __future__ import annotations

from typing import Any

from agent_framework import (
    FileAccessProvider,
    FileMemoryProvider,
    InMemoryCheckpointStorage,
    InProcRunnerContext,
)

from agentambit.adapting import Internals

FRAMEWORK = Internals("agent-framework-core", "1.26.0", "1.26.0")


def _private(module: str, name: str) -> Any:
    return FRAMEWORK.private(f"agent_framework.{module}", name)


Runner = _private("_workflows._runner", "RunnerImpl")
State = _private("_workflows._state", "State")
DELETED = _private("_workflows._state", "_DeleteSentinel")
encode_checkpoint = _private("_workflows._checkpoint", "_encode_checkpoint_for_storage")
decode_checkpoint = _private("_workflows._checkpoint_encoding", "decode_checkpoint_value")
latest_checkpoint = _private("_workflows._checkpoint", "_select_latest_checkpoint")
with_instructions = _private("_agents", "_append_instructions")
new_messages = _private("_sessions", "filter_new_messages")
relative_path = _private("_harness._file_access", "_normalize_relative_path")
matches_glob = _private("_harness._file_access", "_matches_glob")
bounded_pattern = _private("_harness._file_access", "_compile_search_regex")
within_search_time = _private("_harness._file_access", "_run_search_with_timeout")
is_index_or_sidecar = _private("_harness._file_memory", "_is_internal_file")

FRAMEWORK.require(FileMemoryProvider, "_resolve_working_folder")
FRAMEWORK.require(FileAccessProvider, "_resolve_session_key")
FRAMEWORK.require(State(), "_pending", "_committed")
FRAMEWORK.require(InProcRunnerContext(), "_messages", "_get_effective_checkpoint_storage")
FRAMEWORK.require(InMemoryCheckpointStorage(), "_checkpoints")
