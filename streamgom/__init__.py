"""Web sessions, TCP flows and statements from ordered event logs."""
