"""What every other package needs of files, text and processes."""
