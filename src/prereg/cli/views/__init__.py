"""What more than one command shows. Like a command, these modules import nothing heavy at the top."""
