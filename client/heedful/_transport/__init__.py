"""Getting a call to a server: connections, credentials, retries, balancing and windows."""
