"""Present results to users: the HTML report, the terminal summary, CSV exports and progress."""
