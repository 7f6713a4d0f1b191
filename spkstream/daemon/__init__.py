"""The asyncio shell around the pipeline: room workers, message bus, presence and controls."""
