# Rows of CSV and its kin.

cdef struct Table:
    # Zero where the records are not rows of a table.
    uint8_t delimiter
    int columns
    # For a table padded with spaces: how many of them part two cells.
    int gap
    # Whether the table has just that many columns, and not at most.
    bint counted
    # The slots of each column.
    uint64_t* slots
    # The column names with no quotes or spaces, by which a repeated header is known.
    Span header


cdef Bytes end_of_quoted(Bytes at, Bytes end, bint* doubled) noexcept nogil:
    """The quote that closes a cell, or `end`."""
    while True:
        at = find(at, end, c'"')
        if at + 1 >= end or at[1] != c'"':
            return at
        doubled[0] = True
        at += 2


cdef inline Bytes skip_padding(Bytes at, Bytes end, uint8_t delimiter) noexcept nogil:
    return at if delimiter == c' ' else skip_spaces(at, end)


cdef Outcome scan_cells(Table* table, Row* row, Bytes at, Bytes end) noexcept nogil:
    cdef uint8_t delimiter = table.delimiter
    cdef int column = 0
    cdef bint doubled
    cdef Bytes stop, quote
    cdef Span value
    while True:
        at = skip_padding(at, end, delimiter)
        stop, doubled = NULL, False
        if at < end and at[0] == c'"':
            quote = end_of_quoted(at + 1, end, &doubled)
            # Tab-separated files often know nothing of quoting.
            if quote == end and delimiter != c'\t':
                return OPEN_QUOTE
            value = Span(at + 1, quote)
            stop = skip_padding(quote + 1, end, delimiter) if quote < end else NULL
        if not stop or (stop < end and stop[0] != delimiter):
            stop, doubled = find_either(at, end, delimiter, delimiter), False
            value = without_spaces(at, stop)
        if column >= table.columns:
            if value.start < value.end:
                return EXTRA_CELLS
        elif table.slots[column]:
            value = undouble_quotes(row, value) if doubled else value
            keep(row, table.slots[column], value.start, value.end)
        if stop == end:
            return EVENT
        at, column = stop + 1, column + 1


cdef Outcome scan_padded(Table* table, Row* row, Bytes at, Bytes end) noexcept nogil:
    """An empty cell leaves no trace here, so a short row cannot be read."""
    cdef int column = 0
    cdef bint doubled
    cdef Bytes stop
    cdef Span value
    while True:
        while at < end and is_padding(at[0]):
            at += 1
        if at == end:
            return MISSING_CELLS if table.counted and column < table.columns else EVENT
        if column == table.columns:
            return EXTRA_CELLS
        doubled = False
        stop = end_of_quoted(at + 1, end, &doubled) + 1 if at[0] == c'"' else end + 1
        if stop == end or (stop < end and is_padding(stop[0])):
            value = undouble_quotes(row, Span(at + 1, stop - 1))
        else:
            stop = find_either(at, end, c' ', c'\t')
            while table.gap > 1 and stop < end and stop[0] == c' ' and not is_padding(stop[1]):
                stop = find_either(stop + 1, end, c' ', c'\t')
            value = Span(at, stop)
        keep(row, table.slots[column], value.start, value.end)
        at, column = stop, column + 1


cdef inline bint is_padding(uint8_t byte) noexcept nogil:
    return byte == c' ' or byte == c'\t'


cdef inline bint is_rule(Bytes at, Bytes end) noexcept nogil:
    """The line of dashes under a padded table's header."""
    while at < end and at[0] in b"-=+ \t":
        at += 1
    return at == end


cdef Span undouble_quotes(Row* row, Span value) noexcept nogil:
    cdef uint8_t* start = row.spare
    while value.start < value.end:
        row.spare[0] = value.start[0]
        row.spare += 1
        value.start += 1 + (value.start[0] == c'"')
    return Span(start, row.spare)


cdef inline bint holds_no_row(Table* table, Bytes start, Bytes end) noexcept nogil:
    """A comment, a row of empty cells, or the header again."""
    cdef Bytes at = start, name = table.header.start
    if at[0] == c'#' and (table.gap or find(at, end, table.delimiter) == end):
        return True
    if table.gap and is_rule(at, end):
        return True
    while at < end and (at[0] == table.delimiter or at[0] == c' ' or at[0] == c'"'):
        at += 1
    if at == end:
        return True
    at = start
    while at < end:
        if name < table.header.end and at[0] == name[0]:
            name += 1
        elif at[0] != c' ' and at[0] != c'"' and at[0] != table.delimiter:
            return False
        at += 1
    return name == table.header.end
