"""Programs that hold parts fitted to labelled rows."""
