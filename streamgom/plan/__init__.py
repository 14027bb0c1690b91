"""`streamgom plan`: what a config would cost in each store, and how large its service should be."""
