"""The files of deepagents, as documents. Only this package imports deepagents."""
