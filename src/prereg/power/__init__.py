"""Simulating a plan, for `prereg power`: its real rules are decided on made-up studies."""
