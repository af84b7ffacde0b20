"""The least roster that meets the targets in every interval, and the shifts that cover it."""
