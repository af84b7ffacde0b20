"""Which loads a policy sustains: verdicts, rays and regions."""
