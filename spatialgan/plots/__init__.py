"""Results in, plotly figures out, for the pages and the report alike."""
