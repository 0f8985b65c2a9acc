"""Agent Ambit for CrewAI."""
