from holdpace.cli.main import main

main()
