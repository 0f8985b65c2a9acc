"""Agent Ambit for AutoGen."""
