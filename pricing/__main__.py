from pricing.cli.commands import main

main()
