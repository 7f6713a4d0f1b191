"""Services that publish messages and accept control requests."""
