"""The virtual machine that runs graph functions: its bytecode, verifier and dispatch loop."""
