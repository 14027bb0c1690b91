"""The local runner: the service's steps on threads, spilling to disk."""
