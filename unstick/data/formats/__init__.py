"""One reader for each family of file formats. Each turns a path into a Table."""
