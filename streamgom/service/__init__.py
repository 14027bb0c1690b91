"""The always-on roles, with their health and metrics."""
