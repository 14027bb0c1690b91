"""Work on stored results: reading, printing, exporting, compacting, and opening to correct."""
