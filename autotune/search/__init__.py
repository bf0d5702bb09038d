"""Decides which trial runs next, and which candidate wins. It reads no clock and runs nothing."""
