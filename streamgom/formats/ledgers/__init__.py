"""Input for statements: any format, with its signs and currencies settled.

`fields` is how the job asks for that. `decoder` wraps a format's decoder, and `file` a file, which
`checks` refuses where its money would come out wrong.
"""
