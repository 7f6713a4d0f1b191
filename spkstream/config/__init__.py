"""The configuration: one module per section, joined in `settings.Config`."""
