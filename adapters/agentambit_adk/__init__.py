"""Agent Ambit for Google ADK."""
