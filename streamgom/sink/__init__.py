"""Where results are stored, how they are read back, and what each store costs."""
