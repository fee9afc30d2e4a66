"""weft's RPC client, and the schema that it shares with the target."""
