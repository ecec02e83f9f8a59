"""Reading files: tables, arrays, IDX files and folders of pictures."""
