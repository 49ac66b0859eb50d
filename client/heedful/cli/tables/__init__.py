"""Tables as records: a cell of each row to send, and the row again with the output in it."""
