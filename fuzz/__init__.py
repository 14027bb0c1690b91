"""Coverage-guided fuzzing of every decoder, under AddressSanitizer."""
