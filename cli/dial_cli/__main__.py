from dial_cli.main import main

main()
