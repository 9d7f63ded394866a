"""IR in, facts or diagnostics out."""
