"""The policy, which decides and does nothing: it reads no clock or storage, and starts no process."""
