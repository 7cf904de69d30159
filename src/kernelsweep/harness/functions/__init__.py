"""The batch program behind the `call` setting, which checks and measures a plain Python function or class."""
