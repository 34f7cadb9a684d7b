"""The HTML and CSS of the report and the gallery."""
