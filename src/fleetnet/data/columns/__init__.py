"""The columns of a table: their types, their conventions, and their encoding as numbers."""
