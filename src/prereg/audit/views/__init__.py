"""What other packages show of an audit. Nothing here judges."""
