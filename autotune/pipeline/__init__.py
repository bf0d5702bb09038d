"""A `pipeline.config`: read it, edit it keeping every other byte, and find its knobs."""
