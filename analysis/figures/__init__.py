"""Figures, drawn from a stored result alone. `charts` lists them."""
