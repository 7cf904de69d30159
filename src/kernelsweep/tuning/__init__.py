"""The worker of the rule `tune`, which chooses cells and has the ordinary workers measure them."""
