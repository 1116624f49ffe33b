"""One file a format. Gridded files give a `Reader`; tables and vectors give points, polygons or legends."""
