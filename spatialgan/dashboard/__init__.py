"""State and widgets that the pages share. Nothing else in the package imports Streamlit."""
