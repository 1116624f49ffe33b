"""One offline HTML file for a reviewer."""
