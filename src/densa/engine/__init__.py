"""The network compiled. Start at `workspace.py`, and at `kernels/passes.py` for the kernels."""
