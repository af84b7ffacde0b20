"""Results, policies and journals on disk, and their formats."""
