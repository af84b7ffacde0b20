"""The typed document of each kind of result: what `--json` prints, and `result.json` stores."""
