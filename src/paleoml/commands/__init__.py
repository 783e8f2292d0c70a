"""One module per user action. The command line, Python and HTTP all call these."""
