"""The workers that build and measure."""
