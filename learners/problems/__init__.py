"""What a learner may ask of a system."""
