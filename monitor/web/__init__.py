"""Results in; the page, the JSON API and the report out."""
