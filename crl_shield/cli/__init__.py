"""The `crl-shield` command."""
