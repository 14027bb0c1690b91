"""Bytes to event batches.

`files.open_files` finds each file's `Layout` from a sample and cuts the file into blocks.
`decoders.decoder_for` compiles a layout and the wanted fields into a program for `scan`.
"""
