"""Samples over a whole region, window by window, into GeoTIFF, netCDF and point files."""
