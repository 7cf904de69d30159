"""The config file: typed models, loading, settings and command templates."""
