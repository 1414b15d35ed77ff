"""Typed results of the commands. Each has a `to_dict` method, which returns the command's JSON object.

Nothing is re-exported here, so that `recommend` does not pay for importing the evaluation code.
"""
