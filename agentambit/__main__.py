"""`python -m agentambit` is the `ambit` command."""

from agentambit.cli import main

main(prog_name="ambit")
