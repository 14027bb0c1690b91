"""SQL expressions over Arrow batches.

`syntax` parses one, `compiler` turns its tree into typed `terms`, and `scope` knows the derived
fields and look-up files of a config. Nothing is run that the compiler does not name, so an
expression reaches no file, network or Python object.
"""
