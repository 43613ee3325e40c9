from nextstate.cli import main

main()
