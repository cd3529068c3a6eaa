from inlay.cli.main import main

main()
