from streamgom.cli.app import main

main()
