"""The benchmark of mirrors, moves and encryption. It runs on the rig of the one for volumes."""
