"""The data that passes between steps, and the job interface."""
