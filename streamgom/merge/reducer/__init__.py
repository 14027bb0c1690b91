"""The service's state machine around the merge: shuffle records in, writes and checkpoints out."""
