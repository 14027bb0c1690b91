"""What consumers send to reducers and to the dead letters, and its stored form."""
