"""Terminal, Markdown and JSON views of an audit."""
