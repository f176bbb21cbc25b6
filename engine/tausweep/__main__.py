from tausweep.cli.app import main

main()
