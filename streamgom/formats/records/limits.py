"""Past these, a record is rejected or a schema refused. A record is as long as a line at most."""

#: Levels of records, messages, arrays and maps in a record. Protobuf's own libraries take as many.
DEEPEST_VALUE = 100
#: Fields and items for each byte of an Avro record, in which a null takes no room.
MOST_VALUES_PER_BYTE = 16
#: Bytes in a schema's text, and schemas that one may refer to.
LONGEST_SCHEMA = 16 << 20
MOST_REFERENCES = 1000
#: Bytes in one block of a container file, once it is decompressed.
LONGEST_BLOCK = 1 << 30
