"""The chain of one server in slots, with buffers: a product of its queues."""
