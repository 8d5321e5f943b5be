"""The mathematics compiled. `workspace.py` is the way in, and `passes.py` the way through."""
