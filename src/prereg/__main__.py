from prereg.cli import program

program()
