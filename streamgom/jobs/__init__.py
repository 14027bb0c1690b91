"""What becomes of each key's events: sessions, flows, statements and users' own jobs."""
