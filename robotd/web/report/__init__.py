"""`robotd report`: a replay's data is collected, reduced to charts, and written as one page."""
