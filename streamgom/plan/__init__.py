"""What a config will do: the sizing and the choice of store, with reasons."""
