"""The live dashboard: a receiver fills a mirror of the daemon, and a server shows it to browsers."""
