"""Types and rules with no I/O, shared by the server and the client."""
