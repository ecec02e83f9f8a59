"""Tables and parsed columns as plain rows, with None for a gap."""


def cells_of(table):
    return list(zip(*(table.column(name).to_list() for name in table.names), strict=True))


def applied(schema, data):
    """The rows of values that a schema reads, and its notes."""
    columns, notes = schema.apply(data)
    lists = ([x if x == x else None for x in values.tolist()] for values in columns.values())
    return list(zip(*lists, strict=True)), notes
