"""`prereg power`: a plan's real rules, decided on simulated studies."""
