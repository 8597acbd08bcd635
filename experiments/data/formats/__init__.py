"""One reader for each family of formats. Each gives column names and an iterator of rows."""
