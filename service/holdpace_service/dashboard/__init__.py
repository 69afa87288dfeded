"""The web pages. Each module holds the routes of a page or two, and `templates/` holds their HTML."""
