"""One measurement a file, each returning a frozen result, and the rules that turn them into a verdict."""
