"""Models that were trained elsewhere. Their files are opened and run only in the sandbox's child process."""
