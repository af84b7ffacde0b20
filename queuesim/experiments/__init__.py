"""The verbs: run, solve and train, and sharing work among workers."""
