"""Tunes a TensorFlow Object Detection API `pipeline.config` to the machine that it runs on.

The command line is the public interface. Every module in this package is private.
"""
