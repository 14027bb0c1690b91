"""One self-contained HTML page about stored results, made in a single pass of bounded memory."""
