"""Paid calls to Claude, journalled so that none is made twice."""
