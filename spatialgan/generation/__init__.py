"""Samples over a whole region, window by window, into GeoTIFFs and point files."""
