from paleoml.cli import main

main()
