"""Agent Ambit for LangChain."""
