from densa.cli.app import main

main()
