"""Grids of runs: what meets the targets, with how many servers and how much traffic."""
