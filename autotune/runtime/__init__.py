"""Finds a trainer (a Python with the Object Detection API), and runs its workers under memory limits."""
