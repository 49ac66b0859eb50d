"""File handling that the client, the model and the server share. It imports no grpc or torch."""
