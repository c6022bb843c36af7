from robotd.cli.main import main

main()
